//! What each view draws, checked against the data behind it.

import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { ENGINE, KiB, csv, sized } from "./fixtures.js";
import { cli, project, report, shows, sites, visitor } from "./harness.js";

const visit = await visitor();
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };
const killed = { status: "killed", detail: "engine" };
const engine = report(csv(ENGINE));
const text = (page, selector) => page.locator(selector).innerText();
const file = (...parts) => pathToFileURL(path.join(...parts)).href;

test("the Memory view counts a killed process, and marks what is only a lower bound", () => {
  const whole = [{ stack: ["e::small (a.rs:1)"], ...sized(8, 8) }, ENGINE[5],
    { status: "usage", peak_bytes: 8 * KiB, reserved_bytes: 0, gap_bytes: 8 * KiB },
    { status: "timeline", peak_bytes: 8 * KiB, detail: "0/0/0 9/8192/0" }];
  const dying = [{ stack: ["e::large (a.rs:2)"], bytes: 900 * KiB, max_bytes: KiB, most_bytes: 900 * KiB, lower_bound: 1 }];
  const { url, stdout } = report(csv(whole) + csv(dying, killed));
  assert.match(stdout, /≥900\.0 KiB {2}HOST \(whole process\)/);
  return visit(`${url}#view=memory`, async (page) => {
    await shows(page, "tr", "Whole process≥900.0 KiB");
    await shows(page, "tr", "e::large uncovered≥900.0 KiB");
    await shows(page, ".caption", "A killed process held at least 900.0 KiB");
    assert.doesNotMatch(await text(page, "#view"), /Nothing was reserved|At the peak/);
  });
});

test("a frame's width is its weight, however many stacks it has", () => {
  const many = Array.from({ length: 60 }, (_, at) => ({ stack: [`e::leaf${at} (a.rs:1)`, "e::many (a.rs:2)"], ...sized(1, 1) }));
  const { url } = report(csv([{ stack: ["e::one (b.rs:1)"], ...sized(540, 540) }, ...many]));
  return visit(`${url}#view=flamegraph`, async (page) => {
    await shows(page, ".flame [role=status]", "all uncovered");
    const share = await page.locator("canvas").evaluate((canvas) => {
      const row = canvas.getContext("2d").getImageData(0, 21, canvas.width, 1).data;
      return Array.from({ length: canvas.width }, (_, x) => row[4 * x + 3]).findIndex((alpha) => alpha < 200) / canvas.width;
    });
    assert.ok(Math.abs(share - 0.9) < 0.003, `${share}`);
  });
});

test("a label's holders are those of its own largest gap", () => {
  const held = (row, bytes) => ({ stack: row.stack, status: "at_label_gap", label: "q1", gap_bytes: bytes * KiB });
  const { url } = report(csv([...ENGINE, held(ENGINE[0], 3), held(ENGINE[3], 12)]));
  return visit(`${url}#view=memory&label=q1`, async (page) => {
    const rows = page.locator("section", { hasText: "at its largest gap" }).last().locator("tbody tr");
    assert.deepEqual(await rows.allTextContents(), ["codec::decode codec/src/lib.rs:312.0 KiB", "sort::merge src/sort.rs:23.0 KiB"]);
  });
});

test("the chart steps at each sample, and never slopes", () => visit(`${engine.url}#view=memory`, async (page) => {
  await page.getByLabel("resident", { exact: true }).click();
  const points = (await page.locator("polyline.live").getAttribute("points")).split(" ").map((it) => it.split(",").map(Math.round));
  assert.deepEqual(points, [[0, 100], [33, 100], [33, 0], [100, 0], [100, 98], [100, 98]]);
}));

test("a leak shows what was left at exit, and no figure of another moment", () => {
  const leak = { ...ENGINE[7], count: 2, bytes: 3 * KiB, max_bytes: KiB, peak_bytes: 3 * KiB };
  return visit(`${report(csv([ENGINE[0], leak])).url}#view=leaks&site=HOST:engine::cache::fill`, async (page) => {
    await shows(page, ".caption", "ranked by bytes still live at exit");
    assert.deepEqual(await page.locator(".figures > div").allTextContents(), ["Count2allocations", "Left3.0 KiBlive at exit"]);
    assert.doesNotMatch(await text(page, "#view"), /peak/);
  });
});

test("the notice over a list of NESTED rows does not deny them", () => {
  const retry = "com.nvidia.spark.rapids.RmmRapidsRetryIterator$.withRetry(R.scala:1)";
  const stack = ["com.shop.Join.build(J.scala:4)", retry, "com.shop.A.inner(A.scala:1)", retry, "com.shop.A.outer(A.scala:9)"];
  return visit(`${report(`kind,call_stack\nNESTED,${stack.join(" -> ")}\n`).url}#view=scopes`, async (page) => {
    await shows(page, ".card", "DEVICESizes unknown");
    await shows(page, "td", /A\.inner.*inside A\.outer.*Join\.build/);
    assert.doesNotMatch(await text(page, "body"), /No allocation (was|by your own code was) recorded inside|DEVICE\s+Not measured/);
  });
});

test("a search ends with its view, and the tabs count what they will show", () => visit(`${engine.url}#q=join`, async (page) => {
  assert.deepEqual(await page.locator("#views .dim").allTextContents(), [" 1", " 1", " 1"]);
  await page.click("#view-scopes");
  await shows(page, "#views [aria-current]", "Scopes");
  assert.deepEqual([await page.inputValue("#q"), await sites(page)], ["", ["scan::read"]]);
}));

test("no link or filter is cut off on a phone", () => {
  const aborts = { ...ENGINE[0], status: "in_scope", on_failure: "aborts", scope: ENGINE[5].stack[0] };
  return visit(report(csv([...ENGINE, aborts])).url, async (page) => {
    const cut = await page.locator("#views a, #filters > :visible, #leads a, footer a").evaluateAll((all) => all.filter((it) => {
      const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font: getComputedStyle(it).font });
      const needed = it.selectedOptions ? pen.measureText(it.selectedOptions[0].text).width + 30 : 0;
      const { right, width } = it.getBoundingClientRect();
      return right > innerWidth || width < needed;
    }).map((it) => it.id || it.textContent));
    assert.deepEqual([cut, await page.locator("#views a").count()], [[], 6]);
  }, PHONE);
});

const arena = (caller, bytes) => ({
  stack: ["Arena::grow (arena.cc:9)", "Arena::take (arena.cc:3)", caller], on_failure: "throws", ...sized(bytes, bytes),
});
const PLAIN = [arena("Table::add (table.cc:7)", 60), arena("List::node (list.h:2)", 20),
  { status: "usage", peak_bytes: 80 * KiB, reserved_bytes: 0, gap_bytes: 80 * KiB },
  { status: "resident", most_bytes: 800 * KiB, detail: "0/819200" }];

test("a wrapper shows its main callers", () => {
  const { url, stdout, json } = report(csv(PLAIN));
  assert.match(stdout, /60\.0 KiB .* for Table::add {2}table\.cc:7\n.*20\.0 KiB .* for List::node/);
  assert.deepEqual(json.sites[0].callers.map((it) => it.most_bytes), [60 * KiB, 20 * KiB]);
  return visit(url, async (page) =>
    assert.deepEqual(await page.locator(".caller").allTextContents(), ["60.0 KiB for Table::add", "20.0 KiB for List::node"]));
});

test("an engine without scopes hears nothing of devices, reservations or scopes to add", () => {
  const { url, stdout, read } = report(csv(PLAIN));
  const noise = /DEVICE|reserved|RETRY_COVERAGE_SCOPE|with_retry|% .*covered/;
  for (const view of [stdout, read("summary.md")]) {
    assert.doesNotMatch(view, noise);
    assert.match(view, /800\.0 KiB +was resident/);
  }
  return visit(`${url}#site=HOST:${encodeURIComponent(JSON.parse(read("report.json")).sites[0].function)}`, async (page) => {
    await shows(page, "#detail li", "bound how many of these blocks");
    assert.doesNotMatch(await text(page, "body"), noise);
    await page.click("#view-memory");
    await shows(page, "#resident", "800.0 KiB");
    assert.doesNotMatch(await text(page, "body"), noise);
  });
});

test("a lead has the size and the outcome of one line, and a request that killed a job comes first", async () => {
  const line = (at, bytes, on_failure) => ({ stack: [`e::load (a.rs:${at})`], ...sized(bytes, bytes), max_bytes: bytes * KiB, on_failure });
  const rows = [line(1, 900, "returns"), line(2, 4, "aborts")];
  await visit(report(csv(rows)).url, (page) => shows(page, "#leads li", /a\.rs:2It held 4\.0 KiB .* aborts on failure/));
  const fatal = { stack: ["e::raw (b.rs:1)"], bytes: KiB, max_bytes: KiB, lower_bound: 1, detail: "refused", on_failure: "returns" };
  await visit(report(csv(rows) + csv([fatal], killed)).url, async (page) =>
    assert.match(await page.locator("#leads li").first().textContent(), /e::raw.*refused 1\.0 KiB.*process died/));
});

test("an SVG's search is in plain sight, and takes text in any case", async () => {
  const cwd = project();
  report(csv([{ stack: ["Vec<u8>::new (a.rs:1)"], ...sized(1, 1) }, { stack: ["Vec::other (a.rs:2)"], ...sized(3, 3) }]), { cwd });
  await visit(file(cwd, "report/uncovered_allocations_HOST.svg"), async (page) => {
    assert.equal(await page.locator("#search").evaluate((it) => getComputedStyle(it).opacity), "1");
    for (const [term, found] of [["vec<U8>::new", "Matched: 25.0%"], ["Vec<u8>::new(", "No match"], ["Vec.*", "No match"]]) {
      await page.evaluate((term) => ((searching = 0), (window.prompt = () => term)), term);
      await page.click("#search");
      assert.equal(await page.locator("#matched").textContent(), found);
    }
  });
});

test("speedscope gets one frame for a function, whatever its lines", () => {
  const { read } = report(csv([1, 2].map((line) => ({ stack: [`e::load (a.rs:${line})`, `e::run (b.rs:${line})`], ...sized(1, 1) }))));
  const { frames } = JSON.parse(read("uncovered_allocations_HOST.speedscope.json")).shared;
  assert.deepEqual(frames, [{ name: "e::load", file: "a.rs" }, { name: "e::run", file: "b.rs" }]);
});

/** One run for each letter: whole, killed, or lacking a shard. */
function published(runs) {
  const shard = (program, row) => csv([{ status: "ran", detail: program }, ENGINE[5], row]);
  const [first, second] = [shard("one", ENGINE[0]), shard("two", ENGINE[2])];
  const cwd = project({ "w.csv": first + second, "k.csv": first + csv([], killed), "l.csv": first });
  for (const run of runs) assert.equal(cli(cwd, "publish", `${run}.csv`, "--site", "www", "--keep", "99").status, 0);
  return file(cwd, "www/coverage/index.html");
}

test("the trend bridges a killed run and one that lacks a shard, until the suite has shrunk for good", () =>
  visit(published("wkwlwllll"), async (page) => {
    const chart = page.locator("svg").last();
    const run = (percent) => Math.round((parseFloat(percent) * 9) / 100 + 0.5);
    const places = (selector, names) => chart.locator(selector).evaluateAll((all, names) => all.map((it) => names.map((name) => it.getAttribute(name))), names);
    assert.deepEqual((await places("g line", ["x1", "x2"])).map((ends) => ends.map(run)), [[1, 3], [3, 5], [8, 9]]);
    assert.deepEqual((await places("circle.open", ["cx"])).map(run), [2, 4, 6, 7]);
    await shows(page, "tr", /Run 7.*lacks a part.*≥1 site/s);
    await shows(page, "tr", /Run 8.*smaller suite from here/s);
  }));

test("a run that lacks a shard is not called an improvement", () =>
  visit(published("wl"), async (page) => assert.doesNotMatch(await text(page, ".cards >> nth=0"), /fewer|, from/)));

test("on a phone, a tap on any dot opens its own run", () => visit(published("w".repeat(40)), async (page) => {
  const chart = page.locator("svg").last();
  await chart.scrollIntoViewIfNeeded();
  const dots = await chart.locator("circle").evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON()));
  await page.evaluate(() => addEventListener("click", (event) => {
    event.preventDefault();
    (window.opened ??= []).push(event.target.closest("a").getAttribute("href"));
  }));
  for (const { x, y, width, height } of dots) await page.touchscreen.tap(x + width / 2, y + height / 2);
  assert.deepEqual(await page.evaluate(() => window.opened), dots.map((_, at) => `runs/${at + 1}/index.html`));
}, PHONE));
