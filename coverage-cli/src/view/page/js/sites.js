//! The ranked list of uncovered sites, scopes or leaks, beside the one that is open.

const LIST_ROWS = 100;

function siteList(status, noun, whenEmpty, ...below) {
  const all = withStatus(status).filter((row) => row.site);
  const rows = filtered(all);
  const weight = weightFor(all);
  const sites = rankedSites(rows, weight);
  const open = sites.findIndex(({ site }) => site.key === state.site);
  const list = sites.length
    ? someOf(sites, Math.max(LIST_ROWS, open + 10), noun, (some) => siteTable(some, knownWeights(all), weight))
    : nothing(all, whenEmpty);
  return [
    state.site && open < 0 && !all.some(({ site }) => site.key === state.site) &&
      h("p.notice", `This report has no ${noun} `, h("code", state.site), "."),
    h(open < 0 ? "div.split" : "div.split.open",
      h("div.list", h("div.panel", list),
        h("p.caption", { role: "status" }, sites.length > 0 &&
          `${counted(sites.length, noun)}, ranked by ${WEIGHTS[weight].about}.`),
        below),
      open >= 0 && detail(sites[open], weight)),
  ];
}

function siteTable(sites, weights, weight) {
  const cell = (tag, it) => `${tag}.num.${it === weight ? "sorted" : "spare"}`;
  const heading = (it) => h(cell("th", it), { "aria-sort": it === weight && "descending" },
    h("button", { id: `by-${it}`, title: `Rank by ${WEIGHTS[it].about}`, onclick: () => go({ by: it }) },
      WEIGHTS[it].title));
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
    const share = h("i.share", { style: { width: `${(sum[weight] * 100) / (sites[0][weight] || 1)}%` } });
    return h(`tr.${sum.rows[0].status}`, { onclick, "aria-current": key === state.site && "true" },
      h("td.rank", `${rank + 1}`),
      h("td.name",
        h("a", { id: `site-${rank}`, href: linkTo({ site: key }), title: name, "data-site": key }, shortName(name)),
        h("div", h(`span.kind.${sum.kind}`, sum.kind), sum.refused && h("strong", "refused "),
          place(siteFrame(linesOf(sum.rows, weight)[0].rows[0])))),
      weights.map((it) => h(cell("td", it), figure(sum, it), it === weight && share)));
  };
  return h("table.sites",
    h("thead", h("tr", h("th.rank", "#"), h("th", "Function"), weights.map(heading))),
    h("tbody", sites.map(line)));
}

function closeSite() {
  const id = document.querySelector("tr[aria-current] a")?.id;
  go({ site: "" });
  byId(id)?.focus();
}

/** Moves focus through the list. An open detail follows. */
function stepSite(step) {
  const from = document.activeElement.closest("[data-site]") ?? document.querySelector("tr[aria-current] a");
  const id = `site-${from ? Number(from.id.slice("site-".length)) + step : 0}`;
  if (!byId(id) && step > 0) document.querySelector(".list .more")?.click();
  if (byId(id) && state.site) go({ site: byId(id).dataset.site }, { replace: true });
  byId(id)?.focus();
}

function sitesView() {
  const why = !isComplete ? "No uncovered site was recorded, but the data is incomplete."
    : withStatus("skipped").length ? "No uncovered site at or above RETRY_COVERAGE_MIN_SIZE."
    : withStatus("covered").length ? "No uncovered site among the allocations that were recorded."
    : "No allocation by your own code was recorded, so this report says nothing about coverage.";
  return siteList("uncovered", "uncovered site", why);
}

function scopesView() {
  const nested = ranked(filtered(withStatus("nested")), (row) => row.stack.join(), "count");
  const scope = (word, frame) => frame && h("div", { title: frame.name },
    word, h("span.mono", shortName(frame.name)), " ", h("span.dim", place(frame)));
  const line = ({ rows: [{ stack }], count }) =>
    [[scope("", frames[stack.at(-1)]), scope("inside ", frames[stack.at(-2)])], number(count)];
  return siteList("covered", "scope", "No allocation was recorded inside a scope.",
    nested.length > 0 && h("section.panel.padded", h("h2", "Nested scopes"),
      h("p.dim", "When the outer scope retries, it runs the inner one again, so their attempts multiply."),
      someOf(nested, 20, "pair", (some) => table(["Scope", "Count"], some.map(line)))));
}

const leaksView = () => siteList("leaked", "leak", "No labelled memory was live at exit.");
