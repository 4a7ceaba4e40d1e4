//! Prints the size and speed of the page for 30,000 stacks.

import { large } from "./fixtures.js";
import { launch, open, report } from "./harness.js";

const browser = await launch();
for (const [shape, callees] of [["3 callees per frame", 3], ["random frames", 20_000]]) {
  const { url, bytes } = report(large(callees));
  for (let run = 0; run < 5; run++) console.log(shape, JSON.stringify({ bytes, ...(await measure(url)) }));
}
await browser.close();

async function measure(url) {
  const { page, faults } = await open(browser, url);
  // Milliseconds until the frame after `hash` is drawn; without one, since loading began.
  const drawn = (hash) => page.evaluate(async (hash) => {
    const start = hash ? performance.now() : 0;
    if (hash) await new Promise((done) => (addEventListener("hashchange", done), (location.hash = hash)));
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    return Math.round(performance.now() - start);
  }, hash);
  const times = {
    open: await drawn(), search: await drawn("q=step_42"),
    site: await drawn("site=HOST:engine_0::operator::step_0"),
    flamegraph: await drawn("view=flamegraph"), inverted: await drawn("view=flamegraph&inverted=1"),
  };
  const shortened = (await page.locator("#notices").innerText()) !== "";
  await page.close();
  return { ...times, shortened, faults };
}
