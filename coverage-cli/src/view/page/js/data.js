//! Unpacks what `payload.rs` wrote, and adds rows up as the analysis does.

const data = await unpack(document.getElementById("data").textContent);
const sources = new Map(Object.entries(data.sources));
const frames = data.frames.map(([name, file, line]) => ({
  name: data.texts[name], file: data.texts[file], line,
}));
const hasGaps = data.has_reservations || data.sort === "gap";
const allRows = readRows();
const rowsByStatus = groupBy(allRows, (row) => row.status);
const withStatus = (status) => rowsByStatus.get(status) ?? [];
const usages = groupBy(withStatus("usage"), (row) => row.kind);
const cards = groupBy(data.cards, (card) => card.label);
const cardOf = (kind, label) => cards.get(label)?.find((card) => card.kind === kind);

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** Reads what `stacks.rs` wrote, a stack per call. */
function stackReader(numbers) {
  const outermost = [];
  const callees = frames.map(() => []);
  let [previous, at] = [[], 0];
  return () => {
    const stack = new Array(numbers[at++]);
    const shared = numbers[at++];
    for (let depth = 0; depth < shared; depth++) stack[depth] = previous[depth];
    for (let depth = shared; depth < stack.length; depth++) {
      const known = depth ? callees[stack[depth - 1]] : outermost;
      const code = numbers[at++];
      if (code < 0) known.push(~code);
      stack[depth] = code < 0 ? ~code : known[code];
    }
    return (previous = stack);
  };
}

/** A row's `stack` holds places in `frames`, outermost first; `at` is the site's place in it. */
function readRows() {
  const nextStack = stackReader(data.stacks);
  return data.rows.map(([words, placed, figures, flags]) => {
    const [kind, status, label, test, command, detail, innerScope, outerScope, failure] = words.map((id) => data.texts[id]);
    // A leak knows only what was left of it, and without reservations the gap is the peak again.
    const isLeak = status === "leaked";
    const [count, bytes, largest, held, gap, reserved, most] = figures.map((it, at) =>
      ((isLeak && at > 0) || (at === 4 && !hasGaps) ? null : it));
    const [lowerBound, highWaterIsBound, refused] = flags.map(Boolean);
    const stack = nextStack();
    const site = placed && data.sites[placed[0]];
    if (site) site.key ??= `${kind}:${site.id}`;
    return {
      kind, status, label, test, command, detail, innerScope, scopes: `${innerScope}\n${outerScope}`,
      failure: failure || "unknown",
      count, bytes, largest, held, gap, reserved, most, left: isLeak ? figures[1] : null, lowerBound, highWaterIsBound, refused,
      stack, site, at: placed && stack.length - 1 - placed[1],
    };
  });
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** A size that no row knows stays `null`, which is not zero. */
function total(rows) {
  const sum = { rows, count: 0, bytes: null, largest: null, held: null, gap: null, most: null, left: null, failure: FAILURES[0] };
  for (const row of rows) {
    sum.count += row.count;
    if (row.bytes !== null) sum.bytes += row.bytes;
    if (row.held !== null) sum.held += row.held;
    if (row.left !== null) sum.left += row.left;
    if (row.gap !== null) sum.gap += row.gap;
    if (row.largest !== null) sum.largest = Math.max(sum.largest, row.largest);
    if (row.most !== null) sum.most = Math.max(sum.most, row.most);
    if (FAILURES.indexOf(row.failure) > FAILURES.indexOf(sum.failure)) sum.failure = row.failure;
    sum.highWaterIsBound ||= row.highWaterIsBound;
    sum.lowerBound ||= row.lowerBound;
    sum.refused ||= row.refused;
  }
  // Stacks may have held their memory at different times. Only a whole site's figures are known.
  const site = rows[0]?.site;
  const isOneSite = site && sum.left === null && rows.every((row) => row.site === site);
  if (isOneSite && site.whole[1] === rows.length) [sum.most, sum.held, sum.gap] = site.whole[0];
  else if (rows.length > 1) sum.highWaterIsBound = true;
  if (isOneSite) for (const [key, at] of [["held", 1], ["gap", 2]]) sum[key] &&= Math.min(sum[key], site.whole[0][at]);
  return sum;
}

/** Worst first, as `Sort::rank` has it. */
function worstFirst(weight) {
  const second = (it) => (it.held === null ? it.bytes : it.largest);
  const first = (it) => (it.lowerBound && ["held", "gap"].includes(weight) ? Math.max(it[weight], it.most) : it[weight]);
  return (a, b) =>
    first(b) - first(a) || second(b) - second(a) || b.bytes - a.bytes || b.count - a.count;
}

function ranked(rows, keyOf, weight) {
  return [...groupBy(rows, keyOf).values()].map(total).sort(worstFirst(weight));
}

const compare = (a, b) => (a < b ? -1 : Number(a > b));

function rankedSites(rows, weight) {
  const groups = groupBy(rows.filter((row) => row.site), (row) => row.site);
  const sites = [...groups].map(([site, rows]) => ({ ...total(rows), site, kind: rows[0].kind }));
  const order = worstFirst(weight);
  const isFatal = ({ site }) => weight === "most" && ["aborted", "hung", "failed"].includes(site.verdict);
  return sites.sort((a, b) => isFatal(b) - isFatal(a) || order(a, b) || data.kinds.indexOf(a.kind) - data.kinds.indexOf(b.kind) || compare(a.site.id, b.site.id));
}

const siteFrame = (row) => frames[row.stack[row.at]];

/** Equal lines stay in the order of the source, as in the terminal. */
function linesOf(rows, weight) {
  const inOrder = rows.toSorted((a, b) => compare(siteFrame(a).file, siteFrame(b).file) || siteFrame(a).line - siteFrame(b).line);
  return ranked(inOrder, (row) => place(siteFrame(row)), weight);
}

const isApart = ({ site }) => Boolean(site?.in_test) && !data.include_tests;
const insideScopes = [...withStatus("aborts_in_scope"), ...withStatus("in_scope")];
