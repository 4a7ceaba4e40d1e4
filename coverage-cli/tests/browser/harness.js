//! Makes reports with the real binary, and opens them in Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const built = fileURLToPath(new URL("../../../target/debug/retry-coverage", import.meta.url));
export const binary = path.resolve(process.env.RETRY_COVERAGE_BIN ?? built);
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "retry-coverage-page-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true }));

export function launch() {
  const onPath = process.env.PATH.split(path.delimiter).flatMap((folder) =>
    ["chromium", "chromium-browser", "google-chrome"].map((name) => path.join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find(fs.existsSync);
  if (!executablePath) throw new Error("no Chromium on PATH; install it, or set CHROMIUM to its path");
  return chromium.launch({ executablePath });
}

/** A new folder with these files. */
export function project(files = {}) {
  const folder = fs.mkdtempSync(path.join(scratch, "project-"));
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), text);
  }
  return folder;
}

/** Runs the real binary, and gives its output whatever its exit code. */
export function cli(cwd, ...args) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(GITHUB|CI)_/.test(name)));
  return spawnSync(binary, args, { cwd, env, encoding: "utf8", timeout: 300_000 });
}

export function report(csv, { cwd = project(), args = [] } = {}) {
  fs.writeFileSync(path.join(cwd, "in.csv"), csv);
  const { status, stdout, stderr } = cli(cwd, "report", "in.csv", "-o", "report", ...args);
  if (status !== 0) throw new Error(stderr);
  const file = path.join(cwd, "report/index.html");
  const read = (name) => fs.readFileSync(path.join(cwd, "report", name), "utf8");
  return { url: pathToFileURL(file).href, bytes: fs.statSync(file).size, json: JSON.parse(read("report.json")), stdout, read };
}

export const shows = (page, selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();
export const sites = (page) => page.locator(".sites .name a").allTextContents();

/** Starts a browser for a file of tests. Gives a function that uses a page, and fails on any fault. */
export async function visitor() {
  const browser = await launch();
  after(() => browser.close());
  return async (url, use, options) => {
    const { page, faults } = await open(browser, url, options);
    await use(page);
    assert.deepEqual(faults, []);
    await page.close();
  };
}

/** `faults` gathers every console error, exception, dialog and request but the page's own. */
export async function open(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  const faults = [];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
  page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));
  page.setDefaultTimeout(10_000);
  await page.goto(url);
  await page.locator("#view > *, #frames, body > table").first().waitFor().catch((error) => {
    throw new Error(`the page drew nothing: ${faults}`, { cause: error });
  });
  return { page, faults };
}
