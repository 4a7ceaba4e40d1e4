//! Live against reserved bytes, and who held the memory at the peak and at the largest gap.

function memoryView() {
  const panels = data.kinds.filter((kind) => !state.kind || kind === state.kind).map((kind) => {
    const timeline = withStatus("timeline").find((row) => row.kind === kind);
    const sections = present([timeline && chart(timeline), usageTable(kind), holders(kind)]);
    return sections.length && h("section.panel.padded", h("h2", kind), sections);
  });
  return panels.some(Boolean) ? h("div.memory", panels) : h("p.panel.empty", "Live bytes were not recorded.");
}

function chart(timeline) {
  const samples = [...timeline.detail.matchAll(/\b(\d{1,20})\/(\d{1,20})\/(\d{1,20})/g)]
    .map(([, time, live, reserved]) => ({ time: +time, live: +live, reserved: +reserved }))
    .sort((a, b) => a.time - b.time);
  if (samples.length < 2) return null;
  const [start, end] = [samples[0].time, samples.at(-1).time];
  const most = samples.reduce((most, it) => Math.max(most, it.live, it.reserved), 1);
  const x = (sample) => ((sample.time - start) * 100) / (end - start || 1);
  const points = (key) => samples.map((it) => `${x(it)},${100 - (it[key] * 100) / most}`).join(" ");
  const time = (micros) => (micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : `${(micros / 1e6).toFixed(2)} s`);
  const [readout, rule] = [h("span"), h("svg:line.rule", { y2: 100 })];
  const describe = (at, when = "At") => {
    fill(readout, `${when} ${time(at.time)}: ${size(at.live)} live, ${size(at.reserved)} reserved`);
    for (const name of ["x1", "x2"]) rule.setAttribute(name, x(at));
  };
  const least = (cost) => samples.reduce((best, it) => (cost(it) < cost(best) ? it : best));
  const onpointerleave = () => describe(least((it) => it.reserved - it.live), "Widest gap, at");
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    describe(least((it) => Math.abs(x(it) - ((clientX - left) * 100) / width)));
  };
  onpointerleave();
  return section(data.health.processes > 1 ? "The process with the highest peak" : "Over time",
    h("div.chart",
      h("div.y", [most, most / 2, 0].map((it) => h("span", size(it)))),
      h("svg:svg", {
        viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img",
        "aria-label": "Live and reserved bytes over time", onpointermove, onpointerleave,
      },
        h("svg:path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        h("svg:polygon.live", { points: `0,100 ${points("live")} 100,100` }),
        ["reserved", "live"].map((key) => h(`svg:polyline.${key}`, { points: points(key) })), rule),
      h("div.x", h("span", time(start)), h("span", time(end)))),
    h("p.legend", h("span.key.live", "live"), h("span.key.reserved", "reserved"), readout));
}

function usageTable(kind) {
  const rows = (usages.get(kind) ?? []).filter((row) => !state.label || !row.label || row.label === state.label)
    .sort((a, b) => !b.label - !a.label || b.gap - a.gap);
  const name = ({ label }) => label
    ? h("a", { href: linkTo({ view: "", site: "", kind, label, by: "gap" }), title: "Its sites, by gap" }, label)
    : h("b", "Whole process");
  return rows.length && section("By label", someOf(rows, 20, "label", (some) =>
    table(["Label", "Peak live", "Peak reserved", "Largest gap"],
      some.map((row) => [name(row), size(row.held), size(row.reserved), size(row.gap)]))),
    kind === "HOST" && rows.every((row) => !row.reserved) && h("p.caption",
      "Nothing was reserved, so all live memory is gap. Report your engine's accounting with record_reserve."));
}

function holders(kind) {
  const { covered, uncovered, foreign, skipped } = parts(kind, state.label);
  const link = (view, title) => h("a", { href: linkTo({ view, kind, site: "" }) }, title);
  const lines = [
    [link("", "Uncovered sites"), uncovered], [link("scopes", "Covered scopes"), covered],
    ["No frame of your own", foreign], ["Below RETRY_COVERAGE_MIN_SIZE", skipped],
  ].filter(([, part]) => part.count);
  const sum = total(lines.map(([, part]) => part));
  if (sum.held === null) return null;
  const peak = usageOf(kind)?.held ?? null;
  const cells = lines.map(([name, part]) => [name, figure(part, "held"), figure(part, "gap")]);
  cells.push([h("b", "Total"), h("b", size(sum.held)), h("b", size(sum.gap))]);
  return section(state.label ? `Who held it under ${state.label}` : "Who held it",
    table(["Part", "At the peak", "At the largest gap"], cells),
    h("p.caption", "Both moments are the whole process's. The total at the largest gap includes what was reserved then. ",
      peak !== null && size(peak) !== size(sum.held) && `The process's peak was ${size(peak)}. `,
      data.health.processes > 1 && "Processes peak at different moments, so the total can exceed any one's peak."));
}
