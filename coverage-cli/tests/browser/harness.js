//! Makes reports with the real binary, and opens them in Chromium.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const built = fileURLToPath(new URL("../../../target/debug/retry-coverage", import.meta.url));
const binary = path.resolve(process.env.RETRY_COVERAGE_BIN ?? built);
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

export function report(csv, { cwd = project(), args = [] } = {}) {
  fs.writeFileSync(path.join(cwd, "in.csv"), csv);
  execFileSync(binary, ["report", "in.csv", "-o", "report", ...args], { cwd, stdio: "pipe", timeout: 300_000 });
  const file = path.join(cwd, "report/index.html");
  const json = JSON.parse(fs.readFileSync(path.join(cwd, "report/report.json")));
  return { url: pathToFileURL(file).href, bytes: fs.statSync(file).size, json };
}

/** `faults` gathers every console error, exception, dialog and request but the page's own. */
export async function open(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  const faults = [];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => (faults.push(dialog.message()), dialog.dismiss()));
  page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));
  await page.goto(url);
  await page.locator("#view > *").first().waitFor().catch((error) => {
    throw new Error(`the page drew nothing: ${faults}`, { cause: error });
  });
  return { page, faults };
}
