//! The tabs, the filters and the keyboard.

const VIEWS = [
  { id: "", title: "Sites", status: "uncovered", draw: sitesView, isCounted: true },
  { id: "aborts", title: "Aborts in scope", status: "aborts_in_scope", draw: abortsView, isCounted: true },
  { id: "flamegraph", title: "Flamegraph", status: "uncovered", draw: flamegraphView },
  { id: "scopes", title: "Scopes", status: "covered", draw: scopesView, isCounted: true },
  { id: "memory", title: "Memory", draw: memoryView },
  { id: "leaks", title: "Leaks", status: "leaked", draw: leaksView, isCounted: true },
].filter(({ id, status }) => (id === "scopes" ? data.has_scopes : !["aborts", "leaks"].includes(id) || withStatus(status).length));

function drawFilters() {
  const select = (key, title, all, values) => h("select",
    { id: key, "aria-label": title, onchange: ({ target }) => go({ [key]: target.value }) },
    h("option", { value: "" }, all),
    [...new Set(values)].filter(Boolean).sort().map((value) => h("option", { value }, value)));
  fill(byId("filters"),
    h("input", {
      id: "q", type: "search", placeholder: "Search functions, callers, files, tests", "aria-label": "Search",
      spellcheck: "false", autocomplete: "off", oninput: ({ target }) => go({ q: target.value }, "typing"),
    }),
    select("kind", "Kind", "All kinds", data.kinds),
    select("label", "Label", "All labels", allRows.map((row) => row.label)),
    select("crate", "Crate", "All crates", data.sites.map((site) => site.crate)),
    select("failure", "On failure", "Any on failure", [...withStatus("uncovered"), ...withStatus("aborts_in_scope")].map((row) => row.failure)),
    h("select", { id: "by", "aria-label": "Weight", onchange: ({ target }) => go({ by: target.value }) },
      knownWeights(allRows).map((value) => h("option", { value }, `By ${value}`))));
  // A filter with nothing to choose between takes room that a phone lacks.
  byId("kind").hidden = data.kinds.length < 2;
  for (const key of ["label", "crate"]) byId(key).hidden = byId(key).length < 2;
}

/** A search is about one view, so a tab drops it. */
function tab({ id, title, status, isCounted }, current) {
  const rows = isCounted && filtered(withStatus(status), id === current.id ? state.q : "").filter((row) => !isApart(row));
  const sites = rows && new Set(rows.map((row) => row.site).filter(Boolean));
  return h("a", { id: `view-${id}`, href: linkTo({ view: id, site: "", zoom: "", q: "" }), "aria-current": id === current.id && "page" },
    title, sites && h("span.dim", ` ${number(sites.size)}`));
}

let drawnState = {};

function render() {
  const [focused, before, scrolled] = [document.activeElement.id, drawnState, scrollY];
  readState();
  drawnState = { ...state };
  const view = VIEWS.find(({ id }) => id === state.view) ?? VIEWS[0];
  const rows = withStatus(view.status ?? "uncovered");
  const known = knownWeights(rows);
  for (const key of FILTERS) if (byId(key).value !== state[key]) byId(key).value = state[key];
  for (const key of ["q", "crate", "failure", "by"]) byId(key).disabled = !view.status;
  for (const option of byId("by").options) option.disabled = !known.includes(option.value);
  byId("by").value = weightFor(rows);
  fill(byId("summary"), data.kinds.map(kindCard));
  if (byId("leads")) byId("leads").hidden = Boolean(state.view || FILTERS.some((key) => state[key]));
  fill(byId("views"), VIEWS.map((it) => tab(it, view)));
  fill(byId("view"), view.draw());
  if (focused) byId(focused)?.focus({ preventScroll: true });
  keepPlace(before, scrolled);
}

function onKey(event) {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const { key, target } = event;
  const isInList = target.matches("[data-site]");
  if (target.id === "q" && (key === "ArrowDown" || key === "Enter")) byId("site-0")?.focus();
  else if (target.matches("input, select")) return;
  else if (key === "/") byId("q").select(), byId("q").focus();
  else if (key === "Escape" && state.site) go({ site: "" });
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
