//! Live, reserved and resident bytes, and who held the memory at the peak and at the largest gap.

function memoryView() {
  const panels = data.kinds.filter((kind) => !state.kind || kind === state.kind).map((kind) => {
    const timeline = !state.label && withStatus("timeline").find((row) => row.kind === kind);
    const sections = present([timeline && chart(timeline, kind === "HOST" ? residentSamples() : []), usageTable(kind), state.label ? labelHolders(kind) : holders(kind)]);
    return sections.length && h("section.panel.padded", h(`h2.${kind}`, kind), sections);
  });
  return panels.some(Boolean) ? h("div.memory", panels) : h("p.panel.empty", "Live bytes were not recorded.");
}

function residentSamples() {
  const samples = withStatus("resident")[0]?.detail.matchAll(/\b(\d{1,20})\/(\d{1,20})/g) ?? [];
  return [...samples].map(([, time, resident]) => ({ time: +time, resident: +resident })).sort((a, b) => a.time - b.time);
}

/** Resident memory can dwarf the rest, so a box in the legend takes it off the scale. */
function chart(timeline, residents, showsResident = true) {
  const samples = [...timeline.detail.matchAll(/\b(\d{1,20})\/(\d{1,20})\/(\d{1,20})/g)]
    .map(([, time, live, reserved]) => ({ time: +time, live: +live, reserved: +reserved }))
    .sort((a, b) => a.time - b.time);
  if (samples.length < 2) return null;
  const [start, end] = [samples[0].time, samples.at(-1).time];
  const drawn = showsResident ? residents : [];
  const most = [...samples, ...drawn].reduce((most, it) => Math.max(most, it.resident ?? Math.max(it.live, it.reserved)), 1);
  const x = (sample) => Math.min(Math.max(((sample.time - start) * 100) / (end - start || 1), 0), 100);
  const points = (key, of = samples) => of.map((it) => `${x(it)},${100 - (it[key] * 100) / most}`).join(" ");
  const time = (micros) => (micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : `${(micros / 1e6).toFixed(2)} s`);
  const [readout, rule] = [h("span"), h("svg:line.rule", { y2: 100 })];
  const describe = (at, when = "At") => {
    const near = residents.findLast((it) => it.time <= at.time) ?? residents[0];
    fill(readout, `${when} ${time(at.time)}: ${size(at.live)} live, ${size(at.reserved)} reserved`,
      near && `, ${size(near.resident)} resident`);
    for (const name of ["x1", "x2"]) rule.setAttribute(name, x(at));
  };
  const least = (cost) => samples.reduce((best, it) => (cost(it) < cost(best) ? it : best));
  const onpointerleave = () => describe(least((it) => it.reserved - it.live), "Widest gap, at");
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    describe(least((it) => Math.abs(x(it) - ((clientX - left) * 100) / width)));
  };
  onpointerleave();
  const onchange = () => {
    const next = chart(timeline, residents, !showsResident);
    whole.replaceWith(next);
    next.querySelector("input").focus();
  };
  const toggle = residents.length && h("label", { title: "Includes code, stacks, mmap and the recorder's own memory" },
    h("span.key.resident", "resident "), h("input", { type: "checkbox", checked: showsResident, onchange }));
  const whole = section(data.health.processes > 1 ? "The process with the highest peak" : "Over time",
    h("div.chart",
      h("div.y", [most, most / 2, 0].map((it) => h("span", size(it)))),
      h("svg:svg", {
        viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img",
        "aria-label": "Live, reserved and resident bytes over time", onpointermove, onpointerleave,
      },
        h("svg:path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        h("svg:polygon.live", { points: `0,100 ${points("live")} 100,100` }),
        ["reserved", "live"].map((key) => h(`svg:polyline.${key}`, { points: points(key) })),
        h("svg:polyline.resident", { points: points("resident", drawn) }), rule),
      h("div.x", h("span", time(start)), h("span", time(end)))),
    h("p.legend", h("span.key.live", "live"), h("span.key.reserved", "reserved"), toggle, readout));
  return whole;
}

function usageTable(kind) {
  const rows = (usages.get(kind) ?? []).filter((row) => !state.label || !row.label || row.label === state.label)
    .sort((a, b) => !b.label - !a.label || b.gap - a.gap);
  const name = ({ label }) => label
    ? h("a", { href: linkTo({ kind, label }), title: "Who held its memory" }, label)
    : h("b", "Whole process");
  return rows.length && section("By label", someOf(rows, 20, "label", (some) =>
    table(["Label", "Peak live", "Peak reserved", "Largest gap"],
      some.map((row) => [name(row), size(row.held), size(row.reserved), size(row.gap)]))),
    h("p.caption", "The gap is live bytes less those that the engine has reserved. ",
      kind === "HOST" && rows.every((row) => !row.reserved) &&
      "Nothing was reserved, so all live memory is gap. Report your engine's accounting with record_reserve."));
}

function holders(kind) {
  const parts = cardOf(kind, "").holders;
  if (parts.every(([, held]) => held === null)) return null;
  const views = { "Uncovered sites": "", "Covered scopes": "scopes" };
  const link = (name) => (name in views ? h("a", { href: linkTo({ view: views[name], kind, site: "", by: "held" }) }, name) : name);
  const [held, gap] = [1, 2].map((at) => parts.reduce((sum, part) => sum + part[at], 0));
  const peak = usages.get(kind)?.find((row) => !row.label)?.held ?? null;
  return section("Who held it",
    table(["Part", "At the peak", "At the largest gap"],
      [...parts.map(([name, held, gap]) => [link(name), size(held), size(gap)]), ["Total", size(held), size(gap)].map((it) => h("b", it))]),
    h("p.caption", "Both moments are the whole process's. The total at the largest gap includes what was reserved then. ",
      peak !== null && size(peak) !== size(held) && `The process's peak was ${size(peak)}. `,
      data.health.processes > 1 && "Processes peak at different moments, so the total can exceed any one's peak."));
}

/** A label peaks at a moment of its own, for which nothing is recorded. So this goes by the most. */
function labelHolders(kind) {
  const here = (status) => withStatus(status).filter((row) => row.kind === kind && row.label === state.label);
  const all = [...here("uncovered"), ...here("covered")];
  const sites = rankedSites(all, "most");
  const line = (sum) => {
    const isCovered = sum.rows[0].status === "covered";
    const href = linkTo({ view: isCovered ? "scopes" : "", site: sum.site.key, by: "most" });
    return [[h("a.mono", { href, title: sum.site.name }, shortName(sum.site.name)), " ", h("span.dim", isCovered ? "scope" : "uncovered")],
      figure(sum, "most"), figure(sum, "bytes")];
  };
  const foreign = total(all.filter((row) => !row.site));
  const rest = foreign.count ? [["No frame of your own", figure(foreign, "most"), figure(foreign, "bytes")]] : [];
  return all.length && section(`Who held the memory of ${state.label}`,
    someOf([...sites.map(line), ...rest], 20, "site", (some) => table(["Site", "Most held at once", "Bytes in all"], some)),
    h("p.caption", "Each site reached its most at its own time, so these may add up to more than the label's peak."));
}
