//! The answer: how much of each kind is covered, and what the reader must know to trust that.

const isComplete = !data.health.problems.length;

function drawNotices() {
  const { processes, warnings } = data.health;
  const count = `${number(processes)} ${processes === 1 ? "process" : "processes"}`;
  const verdict = isComplete ? "data complete" : "data incomplete";
  fill(byId("run"), processes ? `${count} · ${verdict}` : "The file does not say whether its run finished");
  const cut = data.shortened;
  const notes = present([warnings, cut &&
    `To keep this page small, ${counted(cut.stacks, "stack")} show only the ${cut.callers} callers ` +
    "nearest their site. Every figure is exact, and each site's worst stack is whole. " +
    "The CSV has every frame."]);
  fill(byId("notices"), notes.length &&
    h("section.notice", someOf(notes, 3, "warning", (some) => some.map((note) => h("p", note)))));
}

function kindCard(kind) {
  const { covered, uncovered, foreign, skipped } = parts(kind, state.label);
  const title = h("h2", kind, state.label && h("span.tag", state.label));
  if (!(covered.count + uncovered.count + foreign.count + skipped.count)) {
    const why = state.label ? "No allocation of this kind was recorded under this label."
      : kind === "DEVICE" ? "No allocation was recorded. Device memory shows only if your pool calls record_alloc."
      : "No allocation was recorded. Check that CoverageAlloc is the global allocator.";
    return h("article.card.unmeasured", title, h("p.big", "Not measured"), h("p.dim", why));
  }
  const distinct = ({ rows }) => new Set(rows.map((row) => row.site).filter(Boolean)).size;
  const [scopes, sites] = [distinct(covered), distinct(uncovered)];
  const bytes = covered.bytes + uncovered.bytes + skipped.bytes;
  const isKnown = bytes > 0 && (!uncovered.count || uncovered.bytes !== null);
  const stat = (value, text) => h("p", h("span.big", value), " ", h("span.dim", text));
  const shares = [["covered", covered], ["uncovered", uncovered], ["skipped", skipped]]
    .filter(([, part]) => part.bytes);
  const aside = (part, why) => part.count > 0 && h("span",
    `${part.bytes === null ? counted(part.count, "allocation") : size(part.bytes)} ${why}`);
  return h(isComplete ? "article.card" : "article.card.partial", title,
    h("div.stats",
      isKnown ? stat(percent(covered.bytes, bytes), `of ${size(bytes)} covered`)
        : h("p.big", sites ? "Sizes unknown" : "Your own code allocated nothing"),
      // A two-column file lists no scopes, which does not mean that there are none.
      (isKnown || scopes > 0) && scopes + sites > 0 && stat(percent(scopes, scopes + sites), "of sites covered"),
      stat(number(sites), sites === 1 ? "uncovered site" : "uncovered sites")),
    isKnown && h("div.meter", shares.map(([name, part]) =>
      h(`i.${name}`, { style: { flexGrow: (part.bytes * 100) / bytes } }))),
    h("p.legend",
      !isComplete && h("strong", "From incomplete data"),
      isKnown && shares.map(([name, part]) => h(`span.key.${name}`, `${figure(part, "bytes")} ` +
        (name === "skipped" ? "below RETRY_COVERAGE_MIN_SIZE" : name))),
      !isKnown && aside(skipped, "below RETRY_COVERAGE_MIN_SIZE"),
      aside(foreign, "with no frame of your own, left out")));
}
