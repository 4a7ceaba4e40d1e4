//! Live, reserved and resident bytes, and who held the memory at the peak and at the largest gap.

function memoryView() {
  const panels = data.kinds.filter((kind) => !state.kind || kind === state.kind).map((kind) => {
    const timeline = !state.label && withStatus("timeline").find((row) => row.kind === kind);
    const sections = present([
      timeline && chart(timeline, kind === "HOST" ? residentSamples() : []), usageTable(kind),
      kind === "HOST" && data.resident && h("p.caption", { id: "resident" }, h("b", data.resident[0]), ` ${data.resident[1].replaceAll("`", "")}.`),
      // A killed process has no figures for any one moment.
      data.has_killed_process ? holdersByMost(kind) : state.label ? gapHolders(kind) || holdersByMost(kind) : holders(kind),
    ]);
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
  // Memory stays as it is until the next sample, and then steps.
  const points = (key, of = samples) => of.flatMap((it, at) =>
    [x(it), of[at + 1] ? x(of[at + 1]) : 100].map((x) => `${x},${100 - (it[key] * 100) / most}`)).join(" ");
  const keys = data.has_reservations ? ["reserved", "live"] : ["live"];
  const time = (micros) => (micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : `${(micros / 1e6).toFixed(2)} s`);
  const [readout, rule] = [h("span"), h("svg:line.rule", { y2: 100 })];
  const describe = (at, when = "At") => {
    const near = residents.findLast((it) => it.time <= at.time) ?? residents[0];
    fill(readout, `${when} ${time(at.time)}: ${size(at.live)} live`, data.has_reservations && `, ${size(at.reserved)} reserved`,
      near && `, ${size(near.resident)} resident`);
    for (const name of ["x1", "x2"]) rule.setAttribute(name, x(at));
  };
  const least = (cost) => samples.reduce((best, it) => (cost(it) < cost(best) ? it : best));
  const onpointerleave = () => describe(least((it) => it.reserved - it.live), data.has_reservations ? "Widest gap, at" : "Highest, at");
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
  const [highest, peak] = [Math.max(...samples.map((it) => it.live)), usages.get(timeline.kind)?.find((row) => !row.label)?.held];
  const doubt = data.has_killed_process && (peak > highest * 1.1
    ? `A killed process held at least ${size(peak)}, which this chart does not show.`
    : "A killed process leaves only coarse samples, and none of its last moments.");
  const whole = section(data.health.processes > 1 ? "The process with the highest peak on record" : "Over time",
    h("div.chart",
      h("div.y", [most, most / 2, 0].map((it) => h("span", size(it)))),
      h("svg:svg", {
        viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img",
        "aria-label": "Live, reserved and resident bytes over time", onpointermove, onpointerleave,
      },
        h("svg:path.grid", { d: "M0 0H100M0 50H100M0 100H100" }),
        h("svg:polygon.live", { points: `0,100 ${points("live")} 100,100` }),
        keys.map((key) => h(`svg:polyline.${key}`, { points: points(key) })),
        h("svg:polyline.resident", { points: points("resident", drawn) }), rule),
      h("div.x", h("span", time(start)), h("span", time(end)))),
    h("p.legend", keys.toReversed().map((key) => h(`span.key.${key}`, key)), toggle, readout),
    doubt && h("p.caption", doubt));
  return whole;
}

function usageTable(kind) {
  const rows = (usages.get(kind) ?? []).filter((row) => !state.label || !row.label || row.label === state.label)
    .sort((a, b) => !b.label - !a.label || b.gap - a.gap || b.held - a.held);
  const name = ({ label }) => label
    ? h("a", { href: linkTo({ kind, label }), title: "Who held its memory" }, label)
    : h("b", "Whole process");
  const columns = [["held", "Peak live"], ["reserved", "Peak reserved"], ["gap", "Largest gap"]].slice(0, data.has_reservations ? 3 : 1);
  return rows.length && section("Peaks", someOf(rows, 20, "label", (some) =>
    table(["Label", ...columns.map(([, title]) => title)], some.map((row) => [name(row), ...columns.map(([key]) => figure(row, key))]))),
    h("p.caption", data.has_reservations ? "The gap is live bytes less those that the engine has reserved."
      : kind === "HOST" && data.has_scopes && isComplete && "Nothing was reserved. Report your engine's accounting with record_reserve."));
}

function holders(kind) {
  const parts = cardOf(kind, "").holders;
  if (parts.every(([, held]) => held === null)) return null;
  const views = { "Uncovered sites": "", "Covered scopes": "scopes" };
  const link = (name) => (name in views ? h("a", { href: linkTo({ view: views[name], kind, site: "", by: "held" }) }, name) : name);
  const [held, gap] = [1, 2].map((at) => parts.reduce((sum, part) => sum + part[at], 0));
  const peak = usages.get(kind)?.find((row) => !row.label)?.held ?? null;
  const cut = (row) => row.slice(0, data.has_reservations ? 3 : 2);
  return section("Who held it",
    table(cut(["Part", "At the peak", "At the largest gap"]),
      [...parts.map(([name, held, gap]) => [link(name), size(held), size(gap)]), ["Total", size(held), size(gap)].map((it) => h("b", it))].map(cut)),
    h("p.caption", data.has_reservations && "Both moments are the whole process's. The total at the largest gap includes what was reserved then. ",
      peak !== null && size(peak) !== size(held) && `The process's peak was ${size(peak)}. `,
      data.health.processes > 1 && "Processes peak at different moments, so the total can exceed any one's peak."));
}

/** Who held a label's memory at the label's own largest gap, which without reservations is its peak. */
function gapHolders(kind) {
  const found = data.gap_holders.filter((it) => it.kind === kind && it.label === state.label).sort((a, b) => b.bytes - a.bytes);
  const listed = new Set(withStatus("uncovered").map((row) => row.site?.key));
  const name = ({ name, id, place }) => [
    listed.has(`${kind}:${id}`) ? h("a.mono", { href: linkTo({ view: "", site: `${kind}:${id}` }), title: name }, shortName(name)) : h("span.mono", shortName(name)),
    " ", h("span.dim", place)];
  const all = found.reduce((sum, it) => sum + it.bytes, 0);
  return found.length && section(`Who held the memory of ${state.label} at its ${data.has_reservations ? "largest gap" : "peak"}`,
    someOf(found, 20, "site", (some) => table(["Site", "Held then"], some.map((it) => [name(it), size(it.bytes)]))),
    h("p.caption", `That is ${size(all)} in all`, data.has_reservations && ", with what was reserved then", ". ",
      data.health.processes > 1 && "Each process has its own such moment, so the total can exceed any one's."));
}

/** For data that has no one moment to go by. */
function holdersByMost(kind) {
  const here = (status) => withStatus(status).filter((row) => row.kind === kind && (!state.label || row.label === state.label));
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
  return all.length && section(`The most that each site held${state.label && ` under ${state.label}`}`,
    someOf([...sites.map(line), ...rest], 20, "site", (some) => table(["Site", "Most held at once", "Bytes in all"], some)),
    h("p.caption", "Each site reached its most at its own time, so these may add up to more than the peak."));
}
