//! The published site, under a sub-path of two static servers. One redirects `index.html`.

import assert from "node:assert/strict";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import serve from "serve-handler";
import { ENGINE, csv, sized } from "./fixtures.js";
import { cli, project, shows, visitor } from "./harness.js";

const visit = await visitor();
const [merge, , join, decode, , scope] = ENGINE;
const later = [
  { ...merge, ...sized(6000, 4000) }, { ...join, ...sized(2, 2) }, scope,
  { stack: ["engine::spill::stage (src/spill.rs:8)"], ...sized(700, 700) },
];
const cwd = project({ "1.csv": csv(ENGINE), "2.csv": csv(later) });
const published = ["1.csv", "2.csv"].map((file, at) => cli(cwd, "publish", file, "--site", "www/team/repo", "--commit", `c0ffee${at}`));
const root = path.join(cwd, "www");

/** As GitHub Pages does: a folder is redirected to its name with a slash, and a file is served as it is. */
function plain(request, response) {
  const file = path.join(root, new URL(request.url, "http://localhost").pathname);
  const about = fs.statSync(file, { throwIfNoEntry: false });
  if (!about) return response.writeHead(404).end();
  if (about.isDirectory() && !file.endsWith("/")) return response.writeHead(301, { location: `${request.url}/` }).end();
  const name = about.isDirectory() ? `${file}index.html` : file;
  const type = { ".html": "text/html", ".svg": "image/svg+xml" }[path.extname(name)] ?? "application/octet-stream";
  response.writeHead(200, { "content-type": type }).end(fs.readFileSync(name));
}

for (const [name, handler] of [["a plain server", plain], ["`npx serve`", (request, response) => serve(request, response, { public: root })]]) {
  test(`every link works under ${name}`, async () => {
    const server = http.createServer(handler).listen(0, "127.0.0.1");
    after(() => server.close());
    await new Promise((resolve) => server.once("listening", resolve));
    for (const start of ["", "/", "/index.html", "/coverage/index.html"]) {
      await visit(`http://127.0.0.1:${server.address().port}/team/repo${start}`, async (page) => {
        const checkLinks = async () => {
          const links = await page.locator("a").evaluateAll((all) => all.map((it) => new URL(it.getAttribute("href"), document.baseURI).href.split("#")[0]));
          for (const link of new Set(links)) assert.equal((await fetch(link)).status, 200, link);
          return links.join();
        };
        assert.match(await checkLinks(), /HOST\.svg.*HOST\.speedscope\.json/);
        await page.locator(".target").first().click();
        await shows(page, "header", /Run 1.*c0ffee0/s);
        assert.match(await checkLinks(), /HOST\.svg.*HOST\.speedscope\.json.*data\.csv\.gz/);
        await page.getByText("All runs").click();
        await page.getByRole("link", { name: "engine::spill::stage" }).click();
        await shows(page, "#detail h2", "spill::stage");
        await checkLinks();
        await page.getByText("All runs").click();
        await shows(page, "h2", "Since run 1");
      });
    }
  });
}

test("the front page says what vanished, collapsed and changed, from a folder too", () =>
  visit(pathToFileURL(path.join(root, "team/repo/index.html")).href, async (page) => {
    await shows(page, "[role=alert]", "DEVICE memory was recorded in run 1 and is missing");
    await shows(page, "[role=alert]", "HOST bytes covered fell from 25.0% in run 1 to 1.4%");
    for (const [heading, site] of [["New", "spill::stage"], ["Grown", "sort::merge"], ["Shrunk", "join::build"], ["Not seen in the run that lacks a part", decode.stack[0].split(" ")[0]]]) {
      await shows(page, ".change", new RegExp(`${heading}.*${site}`, "s"));
    }
    assert.match(published[1].stdout, /DEVICE data missing/);
  }));

test("the kept data of two runs can be compared", () => {
  const { stdout } = cli(path.join(root, "team/repo/coverage/runs"), "diff", "1/data.csv.gz", "2/data.csv.gz", "-o", project());
  assert.match(stdout, /New \(1\)\n.*spill::stage/);
});
