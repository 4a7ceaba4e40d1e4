//! The report page, used as a reader would.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { ENGINE, MIXED, csv, large, sized } from "./fixtures.js";
import { project, report, shows, sites, visitor } from "./harness.js";

const visit = await visitor();
const engine = report(csv(ENGINE), { cwd: project({ "src/sort.rs": "fn merge() {\n    runs.push(run);\n}\n" }) });

const tab = async (page, title) => {
  await page.locator("#views a", { hasText: title }).click();
  await shows(page, "#views [aria-current]", title);
};

test("it opens on the shares and the ranking of report.json", () => visit(engine.url, async (page) => {
  const { percent_of_bytes_covered: bytes, percent_of_sites_covered: share } = engine.json.kinds.HOST;
  await shows(page, ".card", `${bytes.toFixed(1)}% of 400.0 KiB covered${share.toFixed(1)}% of sites`);
  const names = await page.locator(".name a").evaluateAll((links) => links.map((link) => link.title));
  assert.deepEqual(names, engine.json.sites.filter((it) => it.status === "uncovered").map((it) => it.function));
  assert.equal(await page.getByRole("alert").count(), 0);
}));

test("search, filters and weights change the list", () => visit(engine.url, async (page) => {
  for (const [words, found] of [["JOIN.rs", ["join::build"]], ["vec push", ["sort::merge"]], ["absent", []]]) {
    await page.getByLabel("Search").fill(words);
    assert.deepEqual(await sites(page), found);
  }
  await page.getByText("Clear filters").click();
  for (const [by, first] of [["bytes", "join::build"], ["count", "codec::decode"], ["gap", "join::build"], ["largest", "codec::decode"]]) {
    await page.click(`#by-${by}`);
    assert.equal((await sites(page))[0], first);
  }
  for (const [filter, value, found] of [["#kind", "DEVICE", "gpu::upload"], ["#crate", "codec", "codec::decode"]]) {
    await page.selectOption(filter, value);
    assert.deepEqual(await sites(page), [found]);
    await page.goBack();
    await shows(page, ".caption", "4 uncovered sites");
  }
}));

test("a label shows its own figures", () => visit(`${engine.url}#label=q1`, async (page) => {
  await shows(page, ".card", "62.5% of 160.0 KiB covered");
  assert.deepEqual(await page.locator("td.sorted").allTextContents(), ["40.0 KiB"]);
}));

test("a site opens to its source, callers and test, and can be linked to", () => visit(engine.url, async (page) => {
  await page.getByRole("link", { name: "sort::merge" }).click();
  await page.reload();
  await shows(page, "#detail mark", "runs.push(run);");
  await shows(page, ".stack", "engine::runsrc/lib.rs:9");
  await shows(page, ".command", /cargo test -p engine .*tests::sorts/);
  await page.goto(`${engine.url}#site=HOST:gone&view=__proto__&by=constructor`);
  await shows(page, ".notice", "no uncovered site HOST:gone");
}));

test("the keyboard searches, opens, steps and closes", () => visit(engine.url, async (page) => {
  for (const key of ["/", "q", "2", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await shows(page, "#detail h2", "join::build");
  await page.keyboard.press("ArrowDown");
  await shows(page, "#detail h2", "sort::merge");
  await page.keyboard.press("Escape");
  assert.equal(await page.locator("#detail").count(), 0);
  assert.equal(await page.locator(":focus").textContent(), "sort::merge");
}));

test("the flamegraph zooms by mouse and keyboard, and inverts", () => visit(`${engine.url}#kind=HOST`, async (page) => {
  const status = (text) => shows(page, ".flame [role=status]", text);
  const canvas = page.locator("canvas");
  await tab(page, "Flamegraph");
  await status("75.0 KiB (100.0%)");
  const right = { position: { x: (await canvas.boundingBox()).width - 5, y: 50 } };
  await canvas.hover(right);
  await status("codec::decode");
  await canvas.click({ position: { x: 5, y: 50 } });
  await canvas.hover(right);
  await status("50.0 KiB (66.6%) engine::sort::merge");
  await page.getByText("Reset zoom").click();
  await page.getByText("Inverted").click();
  await status("all uncovered");
  await canvas.press("ArrowDown");
  await status("Vec<T>::push");
  for (const key of ["ArrowRight", "Enter"]) await canvas.press(key);
  await page.getByText("Open site").click();
  await shows(page, "#detail h2", "join::build");
}));

test("resident memory is on the chart, and can be taken off its scale", () => visit(`${engine.url}#view=memory`, async (page) => {
  await shows(page, ".legend", "100.0 KiB live, 70.0 KiB reserved, 800.0 KiB resident");
  await shows(page, ".chart .y", "800.0 KiB");
  await page.getByLabel("resident", { exact: true }).click();
  await shows(page, ".chart .y", "100.0 KiB");
}));

test("scopes, leaks and memory each have a view, and the parts add up", () => visit(engine.url, async (page) => {
  await tab(page, "Scopes");
  assert.deepEqual(await sites(page), ["scan::read"]);
  await shows(page, "td", "inside engine::run");
  await tab(page, "Leaks");
  assert.deepEqual(await sites(page), ["cache::fill"]);
  await tab(page, "Memory");
  await shows(page, ".legend", "1.0 ms: 100.0 KiB live, 70.0 KiB reserved");
  for (const row of ["q165.0 KiB50.0 KiB15.0 KiB", "sites75.0 KiB", "scopes25.0 KiB", "Total100.0 KiB"]) {
    await shows(page, "tr", row);
  }
}));

const mixed = report(csv(MIXED));

test("test code is folded away and left out of the share, unless it is included", async () => {
  await visit(mixed.url, async (page) => {
    await shows(page, ".card", "50.0% of 200.0 KiB covered12.5% can recover");
    assert.equal(mixed.json.kinds.HOST.percent_of_bytes_recoverable, 12.5);
    assert.deepEqual(await sites(page), ["join::build", "page::zeroed"]);
    await page.getByText("Show 1 uncovered site in test code").click();
    assert.deepEqual(await sites(page), ["join::build", "page::zeroed", "suite::fixture"]);
  });
  await visit(report(csv(MIXED), { args: ["--include-tests"] }).url, async (page) =>
    assert.equal((await sites(page))[0], "suite::fixture"));
});

test("the list and the flamegraph show a site's high-water mark, not its stacks' sum", () =>
  visit(`${mixed.url}#failure=aborts`, async (page) => {
    assert.deepEqual(await sites(page), ["page::zeroed"]);
    assert.deepEqual(await page.locator("td.sorted").allTextContents(), ["40.0 KiB"]);
    await tab(page, "Flamegraph");
    await shows(page, ".flame [role=status]", "40.0 KiB (100.0%)");
  }));

test("the first lead opens a site that aborts in a scope, and its scopes show its stack", () => visit(mixed.url, async (page) => {
  await page.locator("#leads a").first().click();
  await shows(page, "#detail h2", "scan::decode");
  await shows(page, "#detail li", "try_reserve(1)?");
  await tab(page, "Scopes");
  assert.deepEqual(await page.locator("td summary").allTextContents(), ["75.0 KiB scan::decode aborts ← scan::read"]);
  await page.click("#site-0");
  await shows(page, "#detail summary", "scan::buffer returns");
}));

test("a phone in the dark shows every view without scrolling sideways", () => visit(engine.url, async (page) => {
  const fits = async () => assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  await page.click("#site-0");
  assert.equal(await page.locator("#detail:focus").count(), 1);
  await fits();
  for (const title of ["Flamegraph", "Scopes", "Memory", "Sites"]) await tab(page, title).then(fits);
}, { viewport: { width: 360, height: 740 }, colorScheme: "dark" }));

test("a killed run and an empty kind do not read as clean", async () => {
  const covered = ENGINE.filter((row) => row.status === "covered");
  await visit(report(csv(covered, { status: "killed", detail: "engine" })).url, async (page) => {
    await shows(page, "[role=alert]", "engine was killed");
    await shows(page, ".card", /HOST.*From incomplete data/);
    await shows(page, ".card", "DEVICENot measured");
    await shows(page, ".empty", "incomplete");
  });
});

test("the weight is --sort, or count when sizes are unknown", async () => {
  await visit(report(csv(ENGINE), { args: ["--sort", "bytes"] }).url, (page) => shows(page, "th.sorted", "Bytes"));
  await visit(report("kind,call_stack\nDEVICE,com.acme.Join.build(Join.scala:4)\n").url, async (page) => {
    await shows(page, ".card", "Sizes unknown");
    await shows(page, "th.sorted", "Count");
    await page.selectOption("#crate", "com.acme");
    await tab(page, "Flamegraph");
    await shows(page, ".flame", "1 (100.0%)");
  });
});

test("markup in names, labels, paths, messages and source stays text", async () => {
  const text = `</script><img src=x onerror=alert(1)>"'&amp;{{7*7}}`;
  const cwd = project({ "src/a.rs": text });
  const rows = [
    { stack: ["a::b (src/a.rs:1)", `${text} (${text}.rs:1)`], ...sized(2, 2, { label: text, test: text }) },
    { stack: ["constructor (__proto__:1)"], ...sized(1, 1, { label: "__proto__" }) },
    { status: "incomplete", detail: text }, { status: "warning", detail: text }, { status: "timeline", detail: text },
  ];
  await visit(report(csv(rows), { cwd }).url, async (page) => {
    await page.click("#site-1");
    await page.click("#site-0");
    for (const part of ["[role=alert]", "#notices", "mark", ".stack", "#detail td", "#label"]) await shows(page, part, text);
    for (const title of ["Flamegraph", "Memory"]) await tab(page, title);
    assert.equal(await page.locator("img").count(), 0);
  });
});

test("source comes only from source files inside the workspace", async () => {
  const top = project({
    "outside.rs": "secret", "ws/Cargo.toml": "[workspace]", "ws/member/src/a.rs": "shown",
    "ws/key.pem": "secret", "ws/.hidden/a.rs": "secret",
  });
  fs.symlinkSync("../outside.rs", path.join(top, "ws/link.rs"));
  fs.symlinkSync("key.pem", path.join(top, "ws/key.rs"));
  fs.symlinkSync("..", path.join(top, "ws/up"));
  const files = ["member/src/a.rs", "../outside.rs", path.join(top, "outside.rs"), "link.rs", "up/outside.rs", "key.pem", "key.rs", ".hidden/a.rs"];
  const rows = files.map((file, at) => ({ stack: [`a::f${at} (${file}:1)`], ...sized(1, 1) }));
  await visit(report(csv(rows), { cwd: path.join(top, "ws/member") }).url, async (page) => {
    const lines = [];
    for (const at of files.keys()) {
      await page.click(`#site-${at}`);
      lines.push(...(await page.locator(".source").allTextContents()));
    }
    assert.deepEqual(lines, ["shown\n"]);
  });
});

test("stacks that share frames come back as they went in", async () => {
  const stacks = ["a b c", "a b d", "a c b c", "a a a", "a", "a d b d"].map((it) => it.split(" ").map((name) => `m::${name}`));
  const rows = stacks.map((stack, at) => ({ stack: stack.map((name) => `${name} (a.rs:1)`), ...sized(1, 9 - at) }));
  await visit(`${report(csv(rows)).url}#site=HOST:m::a`, async (page) => {
    await page.click("#detail .more");
    for (const [at, stack] of stacks.entries()) {
      if (at) await page.locator("summary").nth(at).click();
      const names = page.locator("details").nth(at).locator("li > :first-child");
      await names.first().waitFor();
      assert.deepEqual(await names.allTextContents(), stack);
    }
  });
});

test("30,000 stacks that do not compress fit in 5 MB, and the page says what it left out", async () => {
  const { url, bytes } = report(large(20_000));
  assert.ok(bytes < 5e6, `${bytes} bytes`);
  await visit(url, async (page) => {
    await shows(page, ".caption", "1,000 uncovered sites");
    await shows(page, "#notices", "callers nearest their site");
  });
});

test("the smallest stacks of a very large run are added up, and its figures stay exact", () => {
  const stack = (at) => [`db::site${at % 2} (src/a.rs:${1 + (at % 2)})`, `db::a (src/b.rs:${1 + (at % 500)})`, `db::b (src/c.rs:${1 + Math.floor(at / 500)})`];
  const rows = Array.from({ length: 204_800 }, (_, at) => ({ stack: stack(at), ...sized(1, 0) }));
  return visit(`${report(csv(rows)).url}#site=HOST:db::site0`, async (page) => {
    await shows(page, "#notices", "The smallest 154,800 stacks are added up");
    await shows(page, "#detail", "100.0 MiB");
  });
});

test("a name is found as it is displayed", () => {
  const rows = [{ stack: ["<engine::exec::Sort as engine::ops::Stream>::poll::{{closure}} (src/a.rs:1)"], ...sized(1, 1) }, ENGINE[2]];
  return visit(report(csv(rows)).url, async (page) => {
    await page.getByLabel("Search").fill("<Sort as Stream>::poll");
    assert.deepEqual(await sites(page), ["<Sort as Stream>::poll"]);
  });
});

test("Back undoes a search, an opening and a zoom one at a time, and a zoom can be linked to", () => visit(engine.url, async (page) => {
  await page.selectOption("#kind", "HOST");
  await page.getByLabel("Search").pressSequentially("engine");
  await tab(page, "Flamegraph");
  await shows(page, ".flame [role=status]", "all uncovered");
  await page.locator("canvas").click({ position: { x: 5, y: 50 } });
  await page.reload();
  await shows(page, ".flame [role=status]", "sort::merge");
  await page.getByText("Reset zoom").waitFor();
  for (const hash of ["#view=flamegraph&kind=HOST", "#q=engine&kind=HOST", "#kind=HOST"]) {
    await page.goBack();
    assert.equal(new URL(page.url()).hash, hash);
  }
}));

for (const width of [1440, 360]) {
  test(`closing a site returns to its place in a long list, ${width} wide`, () => {
    const name = (at) => `engine::a_module_with_a_long_name::a_function_with_a_longer_name_${at}`;
    const rows = Array.from({ length: 300 }, (_, at) => ({ stack: [`${name(at)} (src/a.rs:1)`], ...sized(900 - at, 900 - at) }));
    return visit(report(csv(rows)).url, async (page) => {
      await page.click(".list .more");
      const link = page.locator("#site-250");
      for (const close of [() => page.getByText("Close", { exact: true }).click(), () => page.goBack()]) {
        await link.evaluate((it) => it.scrollIntoView({ block: "center" }));
        const { y } = await link.boundingBox();
        await link.click();
        await close();
        await page.locator("#site-250:focus").waitFor();
        assert.ok(Math.abs((await link.boundingBox()).y - y) < 2);
      }
      assert.ok(await link.evaluate((it) => it.scrollWidth <= it.clientWidth), "the name is whole");
    }, { viewport: { width, height: 800 } });
  });
}
