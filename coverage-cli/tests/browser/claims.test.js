//! Every view says the same, and none says more than the data shows.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { ENGINE, KiB, csv, sized } from "./fixtures.js";
import { cli, project, report, shows, sites, visitor } from "./harness.js";

const visit = await visitor();
const FIELDS = { most: "most_bytes", held: "peak_bytes", bytes: "bytes", count: "count", largest: "max_bytes", gap: "gap_bytes" };
const SPEEDSCOPE = { most: "most bytes", held: "at the peak", bytes: /^bytes$/, count: "allocations", largest: "largest allocation", gap: "gap" };
const killed = { status: "killed", detail: "engine" };
const covered = ENGINE.filter((row) => row.status === "covered");

/** Three processes, one of them killed, that share stacks. Every figure of a site stays below 1 KiB. */
function processes(seed) {
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  return [false, true, false].map((isKilled) => {
    const rows = [0, 1, 2, 3, 4].flatMap((site) => [0, 1, 2].filter(() => random(3)).map((caller) => {
      const max_bytes = 1 + random(20);
      const most_bytes = max_bytes + random(30);
      const held = isKilled ? { lower_bound: 1 } : { peak_bytes: random(most_bytes), gap_bytes: random(most_bytes) };
      const stack = [`e::site${site} (src/a.rs:${10 * site + random(2) + 1})`, `e::caller${caller} (src/b.rs:1)`];
      return { stack, count: 1 + random(9), bytes: most_bytes + random(30), max_bytes, most_bytes, ...held };
    }));
    const usage = { status: "usage", peak_bytes: 40 + random(40), gap_bytes: 40, reserved_bytes: 0 };
    return isKilled ? csv(rows, killed) : csv([...rows, usage]);
  }).join("");
}

function sums(pairs) {
  const all = {};
  for (const [name, value] of pairs) if (name.startsWith("e::site") && value) all[name] = (all[name] ?? 0) + value;
  return all;
}

const svgFrames = (svg) => [...svg.matchAll(/<title>(\S+) \(([\d,]+) /g)].map(([, name, value]) => [name, +value.replaceAll(",", "")]);

/** Walks the page's flamegraph by keyboard. Inverted, its first row is the sites. */
async function flameSites(page) {
  const [canvas, status] = [page.locator("canvas"), page.locator(".flame [role=status]")];
  await shows(page, ".flame [role=status]", "all uncovered");
  const found = new Map();
  for (const key of ["ArrowDown", ...Array(5).fill("ArrowRight")]) {
    await canvas.press(key);
    const [, value, name] = (await status.textContent()).match(/^(\d+).*\) (\S+)/);
    found.set(name, +value);
  }
  return found;
}

for (const seed of [7, 1234, 99_991]) {
  test(`all views agree on each weight of several processes (seed ${seed})`, async () => {
    for (const [weight, field] of Object.entries(FIELDS)) {
      const { url, json, stdout, read } = report(processes(seed), { args: ["--sort", weight] });
      const listed = json.sites.map((site) => [site.function, site[field] ?? 0]);
      const expected = sums(listed);
      assert.ok(Object.keys(expected).length > 2);
      const number = (text) => parseInt(text.replace("≥", "")) || 0;

      const column = { bytes: 1, count: 2, largest: 3 }[weight] ?? 0;
      const lines = stdout.split("\n").filter((line) => /\?  e::site/.test(line));
      assert.deepEqual(lines.map((line) => [line.match(/e::site\d/)[0], number(line.substr(column * 11, 11))]), listed, `terminal ${weight}`);
      assert.deepEqual(sums(svgFrames(read("uncovered_allocations_HOST.svg"))), expected, `SVG ${weight}`);
      const { profiles, shared } = JSON.parse(read("uncovered_allocations_HOST.speedscope.json"));
      const { samples, weights } = profiles.find(({ name }) => name.match(SPEEDSCOPE[weight]));
      assert.deepEqual(sums(samples.map((stack, at) => [shared.frames[stack.at(-1)].name, weights[at]])), expected, `speedscope ${weight}`);
      await visit(url, async (page) => {
        const figures = (await page.locator("td.sorted").allTextContents()).map(number);
        assert.deepEqual((await sites(page)).map((name, at) => [name, figures[at]]), listed, `list ${weight}`);
        const places = await page.locator(".name div").allTextContents();
        assert.deepEqual(places, json.sites.map((site) => `HOST${site.file}:${site.line}`), `lines ${weight}`);
        await page.goto(`${url}#view=flamegraph&inverted=1`);
        assert.deepEqual(sums(await flameSites(page)), expected, `flamegraph ${weight}`);
      });
    }
  });
}

test("a run whose binary is gone, or whose capture failed, has no share", async () => {
  const gone = { status: "incomplete", detail: "engine was rebuilt or removed since it ran, so its frames have no names" };
  const failed = { kind: "DEVICE", status: "incomplete", detail: "DEVICE capture was asked for and did not happen" };
  for (const [kind, why, rows] of [
    ["HOST", "no names", [...covered, gone, { stack: ["engine+0x1f"], ...sized(900, 900) }]],
    ["DEVICE", "CUDA capture", [{ ...covered[0], kind: "DEVICE" }, failed]],
  ]) {
    const { url, json, stdout, read } = report(csv(rows, killed));
    assert.equal(json.kinds[kind].percent_of_bytes_covered, null);
    assert.equal(json.kinds[kind].percent_of_sites_covered, null);
    for (const text of [stdout, read("summary.md"), read(`uncovered_allocations_${kind}.svg`)]) {
      assert.match(text, new RegExp(`ot measured: .*${why}`));
      assert.doesNotMatch(text.replace(/<[^>]*>/g, ""), /100\.0%/);
    }
    await visit(url, async (page) => {
      await shows(page, ".card", new RegExp(`${kind}Not measured.*${why}`));
      assert.doesNotMatch(await page.locator("#summary").textContent(), /%/);
    });
  }
});

test("an incomplete run's share is not called a bound", async () => {
  const { url, stdout, read } = report(csv(ENGINE, killed));
  await visit(url, async (page) => {
    for (const text of [stdout, read("summary.md"), await page.locator("body").innerText()]) {
      assert.match(text, /share covered may be higher or lower/);
      assert.doesNotMatch(text, /lower bound/);
    }
  });
});

test("the request that killed a process is ranked first by any held weight, and drawn", async () => {
  const size = 8 * KiB ** 3;
  for (const detail of ["refused", ""]) {
    const huge = { stack: ["engine::huge (src/huge.rs:1)"], bytes: size, max_bytes: size, lower_bound: 1, detail };
    const data = csv(ENGINE) + csv([huge], killed);
    assert.equal(report(data, { args: ["--sort", "held"] }).json.sites[0].function, "engine::huge");
    const { url, json, read } = report(data);
    assert.equal(json.sites[0].function, "engine::huge");
    const drawn = new Map(svgFrames(read("uncovered_allocations_HOST.svg")));
    assert.equal(drawn.get("engine::huge"), size);
    assert.ok(drawn.has("codec::decode"), "a site a millionth of its size is drawn too");
    await visit(url, async (page) => {
      assert.equal((await sites(page))[0], "engine::huge");
      await page.goto(`${url}#view=flamegraph&kind=HOST`);
      await shows(page, ".flame [role=status]", "8.0 GiB");
      await shows(page, ".flame .caption", "too narrow");
    });
  }
});

test("a JVM file gets its advice, its source, and the terminal's line", async () => {
  const lines = (word) => Array.from({ length: 40 }, (_, at) => `${word} ${at + 1}`).join("\n");
  const cwd = project({ "a/src/org/other/Join.scala": lines("other"), "sql/src/main/scala/com/shop/Join.scala": lines("shop") });
  const row = (line, caller) => `DEVICE,com.shop.Join.build(Join.scala:${line}) -> com.shop.Task.${caller}(Task.scala:1)\n`;
  const { url, stdout, read } = report(`kind,call_stack\n${row(30, "a")}${row(9, "b")}`, { cwd });
  assert.match(stdout, /Join\.scala:9/);
  assert.match(read("report.sarif"), /"uri":"sql\/src\/main\/scala\/com\/shop\/Join\.scala"/);
  assert.doesNotMatch(read("report.sarif"), /with_retry/);
  await visit(url, async (page) => {
    await shows(page, ".name div", "Join.scala:9");
    await page.click("#site-0");
    assert.equal(await page.locator("mark").first().textContent(), "shop 9\n");
    await shows(page, "#detail li", "retry block");
    assert.doesNotMatch(await page.locator("#detail").textContent(), /with_retry|try_reserve/);
  });
});

test("a label without a moment on record shows the most that each site held", () =>
  visit(`${report(csv(ENGINE)).url}#view=memory`, async (page) => {
    await page.getByRole("link", { name: "q1" }).click();
    await shows(page, "tr", "sort::merge uncovered40.0 KiB");
    await shows(page, "tr", "scan::read scope25.0 KiB");
  }));

test("a differential SVG shows a small new site, and calls nothing gone in an incomplete run", () => {
  const big = { stack: ["e::big (a.rs:1)"], ...sized(KiB ** 2, KiB ** 2) };
  const [small, other] = ["e::small (a.rs:2)", "e::other (b.rs:3)"].map((frame) => ({ stack: [frame], ...sized(1, 1) }));
  const cwd = project({ "old.csv": csv([big, other]), "new.csv": csv([big, small]), "cut.csv": csv([big], killed) });
  const svg = (file) => (cli(cwd, "diff", "old.csv", file), fs.readFileSync(path.join(cwd, "retry-coverage-diff/diff_HOST.svg"), "utf8"));
  assert.match(svg("new.csv"), /e::other \(.*, gone\)[^]*e::small \(.*, new\)/);
  assert.match(svg("cut.csv"), /INCOMPLETE[^]*e::other \(.*not seen now\)/);
  assert.doesNotMatch(svg("cut.csv"), /, gone\)/);
});

test("an SVG keeps every site when its stacks do not fit", () => {
  const rows = Array.from({ length: 400 }, (_, site) => ({
    stack: [`e::site${site} (a.rs:1)`, ...Array.from({ length: 40 }, (_, depth) => `e::via_${site}_${depth} (b.rs:1)`)],
    ...sized(1 + site ** 3, 1 + site ** 3),
  }));
  const { json, read } = report(csv(rows));
  const svg = read("uncovered_allocations_HOST.svg");
  assert.ok(svg.length < 2e6);
  assert.deepEqual(sums(svgFrames(svg)), sums(json.sites.map((site) => [site.function, site.most_bytes])));
});

test("an SVG's search gives the share of what is in view, whatever the zoom was", async () => {
  const cwd = project();
  report(csv(ENGINE), { cwd });
  await visit(pathToFileURL(path.join(cwd, "report/uncovered_allocations_HOST.svg")).href, async (page) => {
    const zoomIn = () => page.locator("#frames g", { hasText: "sort::merge" }).click();
    const matched = () => page.locator("#matched").textContent();
    await zoomIn();
    await page.evaluate(() => search("ENGINE::"));
    assert.equal(await matched(), "Matched: 100%");
    await page.evaluate(() => search("::merge"));
    await page.click("#unzoom");
    assert.equal(await matched(), "Matched: 66.7%");
    await page.click("#search");
    await zoomIn();
    await page.click("#unzoom");
    await page.evaluate(() => search("build"));
    assert.equal(await matched(), "Matched: 26.7%");
  });
});
