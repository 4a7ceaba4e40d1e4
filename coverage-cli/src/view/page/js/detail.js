//! One site: its sizes, source, test, remedy and callers.

function detail(sum, weight) {
  const { site, rows, kind } = sum;
  const { status } = rows[0];
  const weights = knownWeights(rows);
  const worst = rows.toSorted(worstFirst(weight));
  const labels = ranked(rows, (row) => row.label, weight);
  const all = withStatus(status).filter((row) => row.site === site).length;
  const scopes = new Set(status === "covered" ? rows.map((row) => `${row.label}\n${row.innerScope}`) : []);
  const inside = insideScopes.filter((row) => row.kind === kind && scopes.has(`${row.label}\n${row.innerScope}`));
  return h("aside.panel", { id: "detail", tabindex: -1, "aria-label": "Site" },
    h("div.head",
      h("h2", shortName(site.name)), h("span.tag", `${kind} ${status.replaceAll("_", " ")}`),
      site.in_test && h("span.tag", "test code"),
      h("span.actions", copyButton("Copy link", () => location.href),
        h("button", { onclick: () => go({ site: "" }) }, "Close"))),
    h("p.mono.dim", site.name),
    sum.refused && h("p.notice.bad", "The allocator refused a request here: memory ran out at this site."),
    rows.length < all && h("p.notice", `The filters leave ${rows.length} of its ${counted(all, "stack")}.`),
    h("dl.figures", weights.map((it) =>
      h("div", h("dt", WEIGHTS[it].title), h("dd", figure(sum, it), h("small", WEIGHTS[it].short)))),
      sum.bytes !== null && sum.count > 0 && h("div", h("dt", "Mean"), h("dd", size(sum.bytes / sum.count)))),
    section("Source", someOf(linesOf(rows, weight), 2, "line", (some) =>
      some.map((line) => excerpt(line, weight)))),
    section("What to do", remedy(status, site)),
    site.callers.length > 0 && section("It allocates for", table(["Caller", WEIGHTS[["held", "gap"].includes(data.sort) ? data.sort : "most"].title],
      site.callers.map(([name, place, figure]) => [[h("span.mono", shortName(name)), " ", h("span.dim", place)], figure]))),
    inside.length > 0 && section("Allocations inside it", allocations(inside, 4)),
    section("Reached by", witness(worst)),
    status !== "covered" && section("Callers", someOf(ranked(rows, (row) => row.stack.join(), weight), 4,
      "stack", (some) => some.map((stack, at) => callers(stack, weight, at === 0)))),
    labels.some((it) => it.rows[0].label) && section("By label", someOf(labels, 8, "label", (some) =>
      table(["Label", ...weights.map((it) => WEIGHTS[it].title)], some.map((label) =>
        [label.rows[0].label || "(none)", ...weights.map((it) => figure(label, it))])))));
}

function excerpt(sum, weight) {
  const [row] = sum.rows;
  const frame = siteFrame(row);
  const text = sources.get(`${row.site.id} ${frame.file}`);
  const callee = frames[row.stack[row.at + 1]];
  const numbers = Array.from({ length: 2 * data.around + 1 }, (_, at) => frame.line - data.around + at);
  return h("figure",
    h("figcaption", h("span.mono", place(frame) || "No file or line was recorded"),
      h("span.dim", callee && `${shortName(callee.name)} · `, `${weight} `, figure(sum, weight),
        sum.failure !== "unknown" && [" · ", h(`span.${sum.failure}`, `${sum.failure} on failure`)])),
    text?.[frame.line] === undefined
      ? frame.file && h("p.dim", "This line's text is not in the page. It is read when the report is made inside the project.")
      : h("pre.source", { tabindex: 0 }, numbers.filter((line) => line in text).map((line) =>
        h(line === frame.line ? "mark" : "span", { "data-line": line }, `${text[line]}\n`))));
}

function witness(rows) {
  const { test, command } = rows.find((row) => row.command) ?? rows.find((row) => row.test) ?? {};
  if (command) return h("div.command", h("code", command), copyButton("Copy", () => command));
  return h("p.dim", test ? ["The thread ", h("code", test), ", which is not a test's."] : "No test was recorded.");
}

function remedy(status, site) {
  const code = (text) => h("code", text);
  const advice = (title, text) => h("li", h("b", title), text.split("`").map((part, at) => (at % 2 ? code(part) : part)), ".");
  const fix = site.fix && advice("Make it fallible: ", site.fix);
  if (status === "aborts_in_scope") return h("ul", fix);
  if (status === "covered") {
    return h("p", "It opens a scope. To prove that it recovers, run your tests under ", code("retry-coverage inject"), ".");
  }
  if (status === "leaked") {
    return h("p", "This memory was still live at exit. Free it, or wrap it in ", code("ignore(|| …)"), " if it is meant to last.");
  }
  return h("ul", fix, advice(data.has_scopes ? "Cover it: " : "Limit it: ", site.remedy),
    h("li", h("b", "Or accept it, "), "if it stays small whatever the input: ", code("retry-coverage baseline"),
      ". If it only allocates for its callers, ", code("--skip"), " it."));
}

/** The stacks of covered allocations, largest first. */
function allocations(rows, count) {
  const name = (sum) => [shortName(sum.rows[0].site.name), " ", h(`span.${sum.failure}`, sum.failure !== "unknown" && sum.failure), " ← "];
  return someOf(ranked(rows, (row) => row.stack.join(), "most"), count, "stack", (some) =>
    some.map((sum) => callers(sum, "most", false, name(sum))));
}

/** Innermost first. The frames are built on opening, as a site may have thousands of stacks. */
function callers(sum, weight, isOpen, name) {
  const [{ stack, at }] = sum.rows;
  const outer = stack.slice(Math.max(0, at - 3), at).reverse().map((id) => shortName(frames[id].name));
  const list = h("ol.stack");
  const ontoggle = () => fill(list, stack.map((id, depth) =>
    h(depth === at ? "li.here" : "li", { title: frames[id].name },
      h("span", shortName(frames[id].name)), h("span.dim", place(frames[id])))).reverse());
  return h("details", { open: isOpen, ontoggle },
    h("summary", h("b", figure(sum, weight)), " ", name, outer.join(" ← ") || "no caller"), list);
}
