//! The steps of `action.yml`, run as GitHub runs them, on a workspace in a folder of its repository.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";
import { binary, cli, project } from "./harness.js";

const home = fileURLToPath(new URL("../../..", import.meta.url));
const action = parse(fs.readFileSync(path.join(home, "action.yml"), "utf8"));
const cargo = execFileSync("sh", ["-c", "command -v cargo"], { encoding: "utf8" }).trim();

/** Stands in for `cargo install` alone, which would build for minutes what is built already. */
const CARGO = `#!/bin/sh
[ "$1" = install ] || exec '${cargo}' "$@"
[ "$3" = --path ] && [ -f "$4/Cargo.toml" ] && mkdir -p "$6/bin" && ln -sf '${binary}' "$6/bin/retry-coverage"`;

/** Installs nothing, and fails unless the toolchain would go to the job's own folder. */
const RUSTUP = `#!/bin/sh
case $RUSTUP_HOME in "$RUNNER_TEMP"/*) ;; *) exit 1 ;; esac`;

function runAction(repository, given) {
  const temp = project({ "tools/cargo": CARGO, "tools/rustup": RUSTUP, path: "", output: "", summary: "" });
  for (const tool of ["cargo", "rustup"]) fs.chmodSync(path.join(temp, "tools", tool), 0o755);
  const read = (name) => fs.readFileSync(path.join(temp, name), "utf8");
  const inputs = { ...Object.fromEntries(Object.entries(action.inputs).map(([name, it]) => [name, it.default])), ...given };
  const result = { failed: false, log: "", uploaded: null };
  const evaluate = (expression) => {
    const context = { inputs, github: { action_path: home }, runner: { temp }, steps: { check: { outputs: { sarif: read("output").match(/sarif=(.*)/)?.[1] ?? "" } } } };
    const code = expression.replace(/\b(inputs|github|runner|steps)((\.[\w-]+)+)/g, (name) => JSON.stringify(name.split(".").reduce((it, key) => it[key], context)));
    return new Function("cancelled", `return ${code}`)(() => false);
  };
  const expand = (text) => text.replace(/\$\{\{(.*?)\}\}/g, (_, expression) => evaluate(expression));
  for (const step of action.runs.steps) {
    const condition = (step.if ?? "true").replace(/^\$\{\{|\}\}$/g, "");
    if ((result.failed && !condition.includes("cancelled()")) || !evaluate(condition)) continue;
    if (step.uses) {
      result.uploaded = JSON.parse(fs.readFileSync(expand(step.with.sarif_file)));
      continue;
    }
    assert.doesNotMatch(step.run, /\$\{\{/, "an input must reach a script as a variable, never as its text");
    const { CARGO_TARGET_DIR, ...outer } = process.env;
    const env = {
      ...outer, ...Object.fromEntries(Object.entries(step.env ?? {}).map(([name, it]) => [name, expand(it)])),
      PATH: [read("path").trim(), path.join(temp, "tools"), outer.PATH].filter(Boolean).join(":"), RUNNER_TEMP: temp,
      GITHUB_PATH: path.join(temp, "path"), GITHUB_OUTPUT: path.join(temp, "output"), GITHUB_STEP_SUMMARY: path.join(temp, "summary"),
    };
    const cwd = path.resolve(repository, expand(step["working-directory"]));
    const { status, stdout, stderr } = spawnSync("bash", ["-eo", "pipefail", "-c", step.run], { cwd, env, encoding: "utf8" });
    result.log += stdout + stderr;
    result.failed ||= status !== 0;
  }
  return { ...result, summary: read("summary") };
}

const source = (more) => `pub fn scan() -> usize { vec![1_u8; 5000].len() }\n${more}\n#[test] fn all() { scan(); ${more && "copy();"} }\n`;

test("it passes an unchanged workspace, and annotates and uploads a new hole by its path in the repository", () => {
  const repository = project({
    "rust/my engine/Cargo.toml": "[package]\nname = 'engine'\nedition = '2024'\n[workspace]",
    "rust/my engine/src/lib.rs": source(""), ".gitignore": "target",
  });
  const workspace = path.join(repository, "rust/my engine");
  const git = (...args) => execFileSync("git", ["-c", "user.name=test", "-c", "user.email=", ...args], { cwd: repository, stdio: "pipe" });
  assert.equal(cli(workspace, "run", "--preload", "--", "cargo", "test", "--lib").status, 0);
  assert.equal(cli(workspace, "baseline", "out.csv", "-o", "baseline.toml").status, 0);
  for (const words of ["init", "add .", "commit -m first"]) git(...words.split(" "));
  const inputs = { "working-directory": "rust/my engine", command: "cargo test --lib", preload: "true", sarif: "true" };

  const passed = runAction(repository, { ...inputs, baseline: "baseline.toml" });
  assert.ok(!passed.failed && passed.summary.includes("Passed"), passed.log);

  fs.writeFileSync(path.join(workspace, "src/lib.rs"), source("pub fn copy() -> usize { vec![2_u8; 9_000_000].len() }"));
  cli(workspace, "run", "--preload", "-o", "shard-1.csv", "--", "cargo", "test", "--lib");
  for (const more of [
    { baseline: "baseline.toml" },
    { since: "HEAD", "check-args": "--skip nothing::* --partial" },
    { "working-directory": ".", csv: "rust/*/shard-*.csv", baseline: "rust/my engine/baseline.toml", command: "false" },
  ]) {
    const { failed, log, uploaded } = runAction(repository, { ...inputs, ...more });
    assert.ok(failed && log.includes("::error file=rust/my engine/src/lib.rs,line=2,"), log);
    const [{ locations, partialFingerprints }] = uploaded.runs[0].results;
    assert.equal(locations[0].physicalLocation.artifactLocation.uri, "rust/my%20engine/src/lib.rs");
    assert.ok(!("primaryLocationLineHash" in partialFingerprints));
  }

  const broken = runAction(repository, { ...inputs, command: "false", baseline: "baseline.toml" });
  assert.ok(broken.failed && !broken.uploaded && !broken.log.includes("Passed"), broken.log);
});
