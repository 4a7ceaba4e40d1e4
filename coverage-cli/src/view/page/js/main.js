//! The tabs, the filters and the keyboard.

const VIEWS = [
  { id: "", title: "Sites", status: "uncovered", draw: sitesView, isCounted: true },
  { id: "flamegraph", title: "Flamegraph", status: "uncovered", draw: flamegraphView },
  { id: "scopes", title: "Scopes", status: "covered", draw: scopesView, isCounted: true },
  { id: "memory", title: "Memory", draw: memoryView },
  { id: "leaks", title: "Leaks", status: "leaked", draw: leaksView, isCounted: true },
].filter(({ id }) => id !== "leaks" || withStatus("leaked").length);

function drawFilters() {
  const select = (key, title, all, values) => h("select",
    { id: key, "aria-label": title, onchange: ({ target }) => go({ [key]: target.value }) },
    h("option", { value: "" }, all),
    [...new Set(values)].filter(Boolean).sort().map((value) => h("option", { value }, value)));
  fill(byId("filters"),
    h("input", {
      id: "q", type: "search", placeholder: "Search functions, callers, files, tests", "aria-label": "Search",
      spellcheck: "false", autocomplete: "off", oninput: ({ target }) => go({ q: target.value }, { replace: true }),
    }),
    select("kind", "Kind", "All kinds", data.kinds),
    select("label", "Label", "All labels", allRows.map((row) => row.label)),
    select("crate", "Crate", "All crates", data.sites.map((site) => site.crate)),
    h("select", { id: "by", "aria-label": "Weight", onchange: ({ target }) => go({ by: target.value }) },
      Object.keys(WEIGHTS).map((value) => h("option", { value }, `By ${value}`))));
}

function tab({ id, title, status, isCounted }, current) {
  const sites = isCounted && new Set(filtered(withStatus(status)).map((row) => row.site).filter(Boolean));
  return h("a", { id: `view-${id}`, href: linkTo({ view: id, site: "" }), "aria-current": id === current.id && "page" },
    title, sites && h("span.dim", ` ${number(sites.size)}`));
}

function render() {
  const focused = document.activeElement.id;
  readState();
  const view = VIEWS.find(({ id }) => id === state.view) ?? VIEWS[0];
  const rows = withStatus(view.status ?? "uncovered");
  const known = knownWeights(rows);
  for (const key of FILTERS) if (byId(key).value !== state[key]) byId(key).value = state[key];
  for (const key of ["q", "crate", "by"]) byId(key).disabled = !view.status;
  for (const option of byId("by").options) option.disabled = !known.includes(option.value);
  byId("by").value = weightFor(rows);
  fill(byId("summary"), data.kinds.map(kindCard));
  fill(byId("views"), VIEWS.map((it) => tab(it, view)));
  fill(byId("view"), view.draw());
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

function onKey(event) {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const { key, target } = event;
  const isInList = target.matches("[data-site]");
  if (target.id === "q" && (key === "ArrowDown" || key === "Enter")) byId("site-0")?.focus();
  else if (target.matches("input, select")) return;
  else if (key === "/") byId("q").select(), byId("q").focus();
  else if (key === "Escape" && state.site) closeSite();
  else if (key === "j" || (key === "ArrowDown" && isInList)) stepSite(1);
  else if (key === "k" || (key === "ArrowUp" && isInList)) stepSite(-1);
  else return;
  event.preventDefault();
}

drawNotices();
drawFilters();
render();
byId("detail")?.scrollIntoView({ block: "nearest" });
addEventListener("hashchange", render);
addEventListener("keydown", onKey);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
