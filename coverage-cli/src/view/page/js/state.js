//! What the reader chose. It lives in the URL's hash, so every view can be linked to.

const FILTERS = ["q", "kind", "label", "crate", "failure"];
const state = {};

function readState() {
  const hash = new URLSearchParams(location.hash.slice(1));
  for (const key of ["view", "site", "by", "inverted", "tests", "zoom", ...FILTERS]) state[key] = hash.get(key) ?? "";
}

function linkTo(changes) {
  return `#${new URLSearchParams(Object.entries({ ...state, ...changes }).filter(([, it]) => it))}`;
}

/** Changes of one `gesture` in a row, such as the letters of a search, are one step for Back. */
function remember(changes, gesture = null) {
  const link = linkTo(changes);
  if (link !== linkTo({})) history[gesture && history.state === gesture ? "replaceState" : "pushState"](gesture, "", link);
  Object.assign(state, changes);
}

function go(changes, gesture) {
  remember(changes, gesture);
  render();
}

function knownWeights(rows) {
  return Object.keys(WEIGHTS).filter((weight) => rows.some((row) => row[weight] !== null));
}

/** The reader's choice, else the report's, else the first that these rows know. */
function weightFor(rows) {
  const known = knownWeights(rows);
  return [state.by, data.sort, "left", ...known].find((weight) => known.includes(weight)) ?? "count";
}

const searchWords = (search = state.q) => search.toLowerCase().split(/\s+/).filter(Boolean);
/** A name in full and as it is displayed. */
const spellings = (name) => `${name} ${shortName(name)}`.toLowerCase();
let frameTexts;

/** The rows that pass the filters. Each word must be in a frame, the site, the label or the test. */
function filtered(rows, search) {
  const tests = searchWords(search).map((word) => {
    const has = (text) => text.toLowerCase().includes(word);
    frameTexts ??= frames.map((frame) => `${spellings(frame.name)} ${place(frame).toLowerCase()}`);
    const hits = frameTexts.map((text) => text.includes(word));
    return (row) =>
      row.stack.some((id) => hits[id]) || has(row.label) || has(row.test) ||
      (row.site && (row.site.spellings ??= spellings(row.site.name)).includes(word));
  });
  // A site fails as its worst line does, so that the filter keeps sites whole.
  const failures = state.failure &&
    new Map([...groupBy(rows, (row) => row.site)].map(([site, rows]) => [site, total(rows).failure]));
  return rows.filter((row) =>
    (!state.failure || ["covered", "nested", "leaked"].includes(row.status) ||
      (row.site ? failures.get(row.site) : row.failure) === state.failure) &&
    (!state.kind || row.kind === state.kind) &&
    (!state.label || row.label === state.label) &&
    (!state.crate || row.site?.crate === state.crate) &&
    tests.every((test) => test(row)));
}
