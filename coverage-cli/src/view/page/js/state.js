//! What the reader chose. It lives in the URL's hash, so every view can be linked to.

const FILTERS = ["q", "kind", "label", "crate"];
const state = {};

function readState() {
  const hash = new URLSearchParams(location.hash.slice(1));
  for (const key of ["view", "site", "by", "inverted", ...FILTERS]) state[key] = hash.get(key) ?? "";
}

function linkTo(changes) {
  return `#${new URLSearchParams(Object.entries({ ...state, ...changes }).filter(([, it]) => it))}`;
}

/** Typing and stepping `replace` the history's entry, so that Back skips them. */
function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(changes));
  render();
}

function knownWeights(rows) {
  return Object.keys(WEIGHTS).filter((weight) => rows.some((row) => row[weight] !== null));
}

/** The reader's choice, else the report's, else the first that these rows know. */
function weightFor(rows) {
  const known = knownWeights(rows);
  return [state.by, data.sort, ...known].find((weight) => known.includes(weight)) ?? "count";
}

const searchWords = () => state.q.toLowerCase().split(/\s+/).filter(Boolean);
let frameTexts;

/** The rows that pass the filters. Each word must be in a frame, the site, the label or the test. */
function filtered(rows) {
  const tests = searchWords().map((word) => {
    const has = (text) => text.toLowerCase().includes(word);
    frameTexts ??= frames.map((frame) => `${frame.name} ${place(frame)}`.toLowerCase());
    const hits = frameTexts.map((text) => text.includes(word));
    return (row) =>
      row.stack.some((id) => hits[id]) || has(row.label) || has(row.test) || has(row.site?.name ?? "");
  });
  return rows.filter((row) =>
    (!state.kind || row.kind === state.kind) &&
    (!state.label || row.label === state.label) &&
    (!state.crate || row.site?.crate === state.crate) &&
    tests.every((test) => test(row)));
}
