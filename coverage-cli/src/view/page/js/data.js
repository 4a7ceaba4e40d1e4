//! Unpacks what `payload.rs` wrote, and adds rows up as the analysis does.

const data = await unpack(document.getElementById("data").textContent);
const sources = new Map(Object.entries(data.sources));
const frames = data.frames.map(([name, file, line]) => ({
  name: data.texts[name], file: data.texts[file], line,
}));
const allRows = readRows();
const rowsByStatus = groupBy(allRows, (row) => row.status);
const withStatus = (status) => rowsByStatus.get(status) ?? [];
const usages = groupBy(withStatus("usage"), (row) => row.kind);
const usageOf = (kind, label = "") => usages.get(kind)?.find((row) => row.label === label);
const processPeaks = new Map(data.kinds.map((kind) => [kind, usageOf(kind)?.held ?? Infinity]));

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
  return data.rows.map(([words, placed, figures, lowerBound, refused]) => {
    const [kind, status, label, test, command, detail] = words.map((id) => data.texts[id]);
    const [count, bytes, largest, held, gap, reserved] = figures;
    const stack = nextStack();
    const site = placed && data.sites[placed[0]];
    if (site) site.key ??= `${kind}:${site.id}`;
    return {
      kind, status, label, test, command, detail, count, bytes, largest, held, gap, reserved,
      lowerBound, refused, stack, site, at: placed && stack.length - 1 - placed[1],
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
  const sum = { rows, count: 0, bytes: null, largest: null, held: null, gap: null };
  for (const row of rows) {
    sum.count += row.count;
    if (row.bytes !== null) sum.bytes += row.bytes;
    if (row.held !== null) sum.held += row.held;
    if (row.gap !== null) sum.gap += row.gap;
    if (row.largest !== null) sum.largest = Math.max(sum.largest, row.largest);
    sum.lowerBound ||= row.lowerBound;
    sum.refused ||= row.refused;
  }
  return sum;
}

/** Worst first, with the tie-breaks of `Sort::rank`. */
function worstFirst(weight) {
  const second = (it) => (it.held === null ? it.bytes : it.largest);
  return (a, b) =>
    b[weight] - a[weight] || second(b) - second(a) || b.bytes - a.bytes || b.count - a.count;
}

function ranked(rows, keyOf, weight) {
  return [...groupBy(rows, keyOf).values()].map(total).sort(worstFirst(weight));
}

/** A site's stacks may have peaked in different processes. None held more than a process did. */
function rankedSites(rows, weight) {
  const groups = groupBy(rows.filter((row) => row.site), (row) => row.site);
  const sites = [...groups].map(([site, rows]) => {
    const sum = { ...total(rows), site, kind: rows[0].kind };
    for (const held of ["held", "gap"]) sum[held] &&= Math.min(sum[held], processPeaks.get(sum.kind));
    return sum;
  });
  const order = worstFirst(weight);
  return sites.sort((a, b) => order(a, b) || (a.site.id < b.site.id ? -1 : 1));
}

const siteFrame = (row) => frames[row.stack[row.at]];
const linesOf = (rows, weight) => ranked(rows, (row) => place(siteFrame(row)), weight);

/** Where one kind's allocations went, under one label or all. */
function parts(kind, label) {
  const of = (status) =>
    withStatus(status).filter((row) => row.kind === kind && (!label || row.label === label));
  return {
    covered: total(of("covered")),
    uncovered: total(of("uncovered").filter((row) => row.site)),
    foreign: total(of("uncovered").filter((row) => !row.site)),
    skipped: total(of("skipped")),
  };
}
