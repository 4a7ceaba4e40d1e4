//! The ranked list of uncovered sites, scopes or leaks, beside the one that is open.

const LIST_ROWS = 100;
/** How many rows each list has shown, and where the page stood when a site was opened. */
const listPlace = { rows: new Map(), scrolled: null };

function siteList(status, noun, whenEmpty, ...below) {
  const all = withStatus(status).filter((row) => row.site);
  const rows = filtered(all);
  const weight = weightFor(all);
  const found = rankedSites(rows, weight);
  const [product, ofTests] = [found.filter((sum) => !isApart(sum)), found.filter(isApart)];
  const showsTests = state.tests || ofTests.some(({ site }) => site.key === state.site);
  const sites = showsTests ? [...product, ...ofTests] : product;
  const open = sites.findIndex(({ site }) => site.key === state.site);
  const shown = Math.max(listPlace.rows.get(status) ?? LIST_ROWS, LIST_ROWS, open + 10, showsTests ? product.length + LIST_ROWS : 0);
  const list = sites.length
    ? someOf(sites, shown, noun, (some) => (listPlace.rows.set(status, some.length), siteTable(some, knownWeights(all), weight)))
    : ofTests.length ? h("p.empty", `The only ${noun}s here are in test code.`) : nothing(all, whenEmpty);
  const fold = ofTests.length > 0 && h("button.more",
    { id: "tests", "aria-expanded": `${Boolean(showsTests)}`, onclick: () => go(showsTests ? { tests: "", site: "" } : { tests: "1" }) },
    `${showsTests ? "Hide" : "Show"} ${counted(ofTests.length, noun)} in test code`);
  return [
    state.site && open < 0 && !all.some(({ site }) => site.key === state.site) &&
      h("p.notice", `This report has no ${noun} `, h("code", state.site), "."),
    h(open < 0 ? "div.split" : "div.split.open",
      h("div.list",
        h("p.caption", { role: "status" }, sites.length > 0 &&
          `${counted(sites.length, noun)}, ranked by ${WEIGHTS[weight].about}.`,
          found.some((sum) => sum.lowerBound) && ["held", "gap"].includes(weight) && " That is unknown for a killed process, whose sites are ranked by their high-water mark."),
        h("div.panel", list, fold),
        sites.length > 0 && h("p.caption.spare", ["most", "held", "gap"].filter((it) => it !== weight && knownWeights(all).includes(it))
          .map((it) => [h("b", WEIGHTS[it].title), `: ${WEIGHTS[it].about}. `])),
        below),
      open >= 0 && detail(sites[open], weight)),
  ];
}

function siteTable(sites, weights, weight) {
  const cell = (tag, it) => `${tag}.num.${it === weight ? "sorted" : "spare"}`;
  const heading = (it) => h(cell("th", it), { "aria-sort": it === weight && "descending" },
    h("button", { id: `by-${it}`, title: `Rank by ${WEIGHTS[it].about}`, onclick: () => go({ by: it }) },
      WEIGHTS[it].title));
  const hasFailures = sites.some((sum) => sum.failure !== "unknown" || sum.site.verdict);
  const widest = sites.reduce((most, sum) => Math.max(most, isApart(sum) === isApart(sites[0]) && sum[weight]), 1);
  const line = (sum, rank) => {
    const { key, name } = sum.site;
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go({ site: key });
      // Where the detail takes the list's place, focus has to follow it.
      const link = byId(`site-${rank}`);
      (link.offsetParent ? link : byId("detail")).focus();
    };
    const share = h("i.share", { style: { width: `${Math.min(100, (sum[weight] * 100) / widest)}%` } });
    return h(`tr.${sum.rows[0].status}`, { onclick, "aria-current": key === state.site && "true" },
      h("td.rank", `${rank + 1}`),
      h("td.name",
        h("a", { id: `site-${rank}`, href: linkTo({ site: key }), title: name, "data-site": key }, shortName(name)),
        h("div", h(`span.kind.${sum.kind}`, sum.kind), sum.site.in_test && h("span.kind", "TEST"),
          sum.refused && h("strong", "refused "),
          place(siteFrame(linesOf(sum.rows, weight)[0].rows[0]))),
        weight === data.sort && sum.rows.length === sum.site.whole[1] && sum.site.callers.map(([name, place, figure]) =>
          h("small.caller", { title: `${name} ${place}` }, `${["most", "held", "gap"].includes(weight) ? figure : ""} for ${shortName(name)}`))),
      weights.map((it) => h(cell("td", it), figure(sum, it), it === weight && share)),
      hasFailures && h(`td.failure.${sum.failure}`, { title: sum.site.verdict ? "Measured by inject" : undefined }, sum.site.verdict ?? sum.failure));
  };
  return h("table.sites",
    h("thead", h("tr", h("th.rank", "#"), h("th", "Function"), weights.map(heading),
      hasFailures && h("th.failure", "On failure"))),
    h("tbody", sites.map(line)));
}

/** On closing a site, by any way, goes back to where it stands in the list. */
function keepPlace(before, scrolled) {
  if (!before.site && state.site) listPlace.scrolled = scrolled;
  if (!before.site || state.site || before.view !== state.view) return;
  const link = [...document.querySelectorAll("[data-site]")].find((it) => it.dataset.site === before.site);
  if (listPlace.scrolled !== null) scrollTo(0, listPlace.scrolled);
  link?.focus();
}

/** Moves focus through the list. An open detail follows. */
function stepSite(step) {
  const from = document.activeElement.closest("[data-site]") ?? document.querySelector("tr[aria-current] a");
  const id = `site-${from ? Number(from.id.slice("site-".length)) + step : 0}`;
  if (!byId(id) && step > 0) document.querySelector(".list .more")?.click();
  if (byId(id) && state.site) go({ site: byId(id).dataset.site }, "stepping");
  byId(id)?.focus();
}

function sitesView() {
  const why = !isComplete ? "No uncovered site was recorded, but the data is incomplete."
    : withStatus("skipped").length ? "No uncovered site at or above RETRY_COVERAGE_MIN_SIZE."
    : data.has_scopes ? "No uncovered site among the allocations that were recorded."
    : "No allocation by your own code was recorded, so this report says nothing about coverage.";
  return siteList("uncovered", "uncovered site", why);
}

function scopesView() {
  const nested = ranked(filtered(withStatus("nested")), (row) => row.stack.join(), "count");
  const scope = (word, frame) => frame && h("div", { title: frame.name },
    word, h("span.mono", shortName(frame.name)), " ", h("span.dim", place(frame)));
  const inside = groupBy(filtered(insideScopes), (row) => row.scopes);
  const line = ({ rows: [pair], count }) => [
    [scope("", frames[pair.stack.at(-1)]), scope("inside ", frames[pair.stack.at(-2)]),
      allocations(inside.get(pair.scopes) ?? [], 2)],
    number(count),
  ];
  return siteList("covered", "scope",
    insideScopes.length ? "This file lists only the allocations inside nested scopes, which are below." : "No allocation was recorded inside a scope.",
    data.audits.length > 0 && h("section.panel.padded", h("h2", "What each scope can do"),
      h("p.dim", "A rollback cannot free what the task held on entering the scope, unless that can be spilled."),
      someOf(data.audits, 20, "scope", (some) => table(["Scope", "On failure", "Unspillable on entry"],
        some.map((it) => [[h("span.mono", it.function), " ", h("span.dim", it.place)], it.remedy, it.unspillable])))),
    nested.length > 0 && h("section.panel.padded", h("h2", "Nested scopes"),
      h("p.dim", "When the outer scope retries, it runs the inner one again, so their attempts multiply."),
      someOf(nested, 20, "pair", (some) => table(["Scope", "Count"], some.map(line)))));
}

const abortsView = () => [
  h("p.notice", "These allocations are inside a scope, but a failure aborts the process, so no retry can help."),
  siteList("aborts_in_scope", "site", "No allocation inside a scope is known to abort."),
];

const leaksView = () => siteList("leaked", "leak", "No labelled memory was live at exit.");
