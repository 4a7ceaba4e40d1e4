//! The answer: how much of each kind is covered, and what the reader must know to trust that.

const isComplete = !data.health.problems.length;

function drawNotices() {
  const { processes, warnings } = data.health;
  const count = `${number(processes)} ${processes === 1 ? "process" : "processes"}`;
  const verdict = isComplete ? "data complete" : "data incomplete";
  fill(byId("run"), processes ? `${count} · ${verdict}` : "The file does not say whether its run finished");
  const cut = data.shortened;
  const notes = present([warnings, cut &&
    (cut.stacks ? `To keep this page small, ${counted(cut.stacks, "stack")} show only the ${cut.callers} callers nearest their site. ` : "") +
    (cut.summed ? `The smallest ${counted(cut.summed, "stack")} are added up by line, and show no callers or tests of their own. ` : "") +
    "Every figure is exact, and each site's worst stack is whole. " +
    "The CSV has every frame."]);
  fill(byId("notices"), notes.length &&
    h("section.notice", someOf(notes, 3, "warning", (some) => some.map((note) => h("p", note)))));
}

/** Lays out what `cards.rs` decided. */
function kindCard(kind) {
  const title = h(`h2.${kind}`, kind, state.label && h("span.tag", state.label));
  const { unmeasured, stats, meter, asides } = cardOf(kind, state.label) ??
    { unmeasured: cardOf(kind, "").unmeasured ?? "No allocation of this kind was recorded under this label." };
  if (unmeasured) return h("article.card.unmeasured", title, h("p.big", "Not measured"), h("p.dim", unmeasured));
  return h(isComplete ? "article.card" : "article.card.partial", title,
    h("div.stats", stats.map(([value, text]) => h("p", h("span.big", value), " ", h("span.dim", text)))),
    meter.length && h("div.meter", meter.map(([name, flexGrow]) => h(`i.${name}`, { style: { flexGrow } }))),
    h("p.legend",
      !isComplete && h("strong", "From incomplete data"),
      meter.map(([name, , text]) => h(`span.key.${name}`, text)),
      asides.map((text) => h("span", text))));
}
