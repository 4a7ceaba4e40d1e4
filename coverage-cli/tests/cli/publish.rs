//! `publish`: the site, its history, and what a publish that goes wrong leaves.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::{Cmd, Row, Sandbox, csv, row};

const PUBLISH: &str = "publish out.csv --site site";
const HISTORY: &str = "site/coverage/history.json";
const PAGE: &str = "site/coverage/index.html";
const BADGE: &str = "site/coverage/badge.svg";
const DRAFT: &str = "site/.retry-coverage-draft";
const FROZEN: &str = include_str!("../frozen/history-1/history.json");

fn covered(bytes: u64) -> Row {
    row("app::step (src/step.rs:3)", bytes).covered()
}

fn uncovered(bytes: u64) -> Row {
    row("app::sort (src/sort.rs:7)", bytes)
}

/// A site with this many runs.
fn site(runs: usize) -> Sandbox {
    let sandbox = Sandbox::with_rows(&[covered(300), uncovered(100)]);
    (0..runs).for_each(|_| _ = sandbox.cli(PUBLISH).exits(0));
    sandbox
}

/// `script` in a shell, where `"$@"` publishes.
fn shell(sandbox: &Sandbox, script: &str) -> Cmd {
    let words = ["-c", script, "sh", env!("CARGO_BIN_EXE_retry-coverage")];
    sandbox.command("sh").args(words).args(PUBLISH.split(' '))
}

fn runs(sandbox: &Sandbox) -> Vec<Value> {
    let history: Value = serde_json::from_str(&sandbox.read(HISTORY)).unwrap();
    history["runs"].as_array().unwrap().clone()
}

fn ids(sandbox: &Sandbox) -> Vec<u64> {
    runs(sandbox).iter().map(|run| run["id"].as_u64().unwrap()).collect()
}

/// Every file below `folder`, by its path from there.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), PathBuf::from(entry.file_name()));
        if path.is_dir() {
            all.extend(contents(&path).into_iter().map(|(below, bytes)| (name.join(below), bytes)));
        } else {
            all.insert(name, fs::read(path).unwrap());
        }
    }
    all
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, command: Cmd, reason: &str) {
    let before = contents(&sandbox.path(""));
    command.exits(4).tells(reason);
    assert!(before == contents(&sandbox.path("")), "files changed");
}

#[test]
fn a_second_run_becomes_the_latest_and_the_first_stays() {
    let sandbox = site(1);
    let report = |name: &str| contents(&sandbox.path("site/coverage").join(name));
    let first = report("latest");
    sandbox.write("out.csv", csv(&[covered(400)]));
    sandbox.cli(PUBLISH).exits(0).prints("2 runs");

    assert!(report("runs/1") == first && report("runs/2") != first);
    assert!(report("latest") == report("runs/2"));
    assert_eq!(sandbox.files("site"), ["coverage", "index.html"]);
    let page = sandbox.read(PAGE);
    assert!(page.contains("1 site fewer than in run 1"));
    assert!(page.contains(r#"<line x1="25.0%" y1="25.0%" x2="75.0%" y2="0.0%"/>"#));
    for link in page.split(r#"<a href=""#).skip(1) {
        let target = link.split('"').next().unwrap();
        assert!(sandbox.path("site/coverage").join(target).is_file(), "{target}");
    }
}

#[test]
fn the_badge_is_green_only_when_everything_is_known_to_be_covered() {
    let lost = Row::event("incomplete").with("detail", "the disk was full");
    let sizeless = uncovered(0).with("bytes", "").device();
    for (rows, text, is_green) in [
        (vec![covered(1)], "100.0%, 0 uncovered sites", true),
        (vec![covered(999_999), uncovered(1)], "99.9%, 1 uncovered site", false),
        (vec![covered(999), uncovered(1).device()], "0.0%, 1 uncovered site", false),
        (vec![covered(1), sizeless], "1 uncovered site", false),
        (vec![covered(1), lost], "incomplete data", false),
        (vec![], "no data", false),
    ] {
        let sandbox = Sandbox::with_rows(&rows);
        sandbox.cli(PUBLISH).exits(0);
        let badge = sandbox.read(BADGE);
        assert!(badge.contains(&format!(">{text}</text>")), "{text}: {badge}");
        assert_eq!(badge.contains("#1a7f37"), is_green, "{text}");
    }
}

#[test]
fn an_incomplete_run_says_why_and_is_no_part_of_the_trend() {
    let sandbox = site(1);
    sandbox.write("out.csv", csv(&[covered(1), Row::event("incomplete").with("detail", "<full>")]));
    sandbox.cli(PUBLISH).exits(0).tells("incomplete");
    let page = sandbox.read(PAGE);
    assert!(page.contains("<li>&lt;full&gt;</li>") && page.contains(r#"class="open""#));
    assert!(!page.contains("<line x1") && !page.contains("fewer than"));
}

#[test]
fn history_is_capped_by_the_flag_then_the_variable_then_the_file() {
    let sandbox = site(3);
    sandbox.write("retry-coverage.toml", "[publish]\nkeep = 3\n");
    sandbox.cli(PUBLISH).exits(0);
    assert_eq!(ids(&sandbox), [2, 3, 4]);
    let publish = || sandbox.cli(PUBLISH).env("RETRY_COVERAGE_KEEP", "2");
    publish().exits(0);
    assert_eq!(ids(&sandbox), [4, 5]);
    publish().args(["--keep", "1"]).exits(0);
    publish().args(["--keep", "0"]).exits(2);
    assert_eq!(sandbox.files("site/coverage/runs"), ["6"]);
}

#[test]
fn commit_and_ref_come_from_flags_or_the_ci_host_and_stay_text() {
    let sandbox = site(0);
    let gitlab = || sandbox.cli(PUBLISH).env("CI_COMMIT_SHA", "a").env("CI_COMMIT_REF_NAME", "b");
    gitlab().exits(0);
    gitlab().env("GITHUB_SHA", "c").env("GITHUB_REF_NAME", "d").exits(0);
    gitlab().args(["--commit", "\"><i>", "--ref", "<i>\u{1b}"]).exits(0);
    let sources = runs(&sandbox).into_iter().map(|run| json!([run["commit"], run["ref"]]));
    assert_eq!(Value::from_iter(sources), json!([["a", "b"], ["c", "d"], ["\"><i>", "<i>\u{1b}"]]));
    let page = sandbox.read(PAGE);
    assert!(page.contains("&lt;i&gt;") && !page.contains("<i>") && !page.contains('\u{1b}'));
}

#[test]
fn a_history_of_format_1_opens_however_it_was_saved() {
    let frozen: Value = serde_json::from_str(FROZEN).unwrap();
    for text in [FROZEN.into(), format!("\u{feff}{}", FROZEN.replace('\n', "\r\n"))] {
        let sandbox = site(0);
        sandbox.write(HISTORY, text);
        sandbox.cli(PUBLISH).exits(0).prints("4 runs");
        assert_eq!(json!(runs(&sandbox)[..3]), frozen["runs"]);
    }
}

#[test]
fn a_history_of_format_2_keeps_which_runs_lack_a_part() {
    let (sandbox, text) = (site(0), include_str!("../frozen/history-2/history.json"));
    sandbox.write(HISTORY, text);
    sandbox.cli(PUBLISH).exits(0).prints("5 runs");
    let frozen: Value = serde_json::from_str(text).unwrap();
    assert_eq!(json!(runs(&sandbox)[..4]), frozen["runs"]);
    assert_eq!(frozen["runs"][3]["starts_trend"], true);
}

#[test]
fn a_history_that_cannot_be_trusted_is_refused_and_nothing_changes() {
    let sandbox = site(1);
    sandbox.write("precious/file", "mine");
    let first_id = |id: &str| FROZEN.replace(r#""id": 1"#, &format!(r#""id": {id}"#));
    for (text, reason) in [
        (String::new(), "history.json"),
        (FROZEN[..FROZEN.len() / 2].into(), "at line"),
        (r#"{"format": 3, "runs": {}}"#.into(), "upgrade"),
        (first_id(r#""../../../precious""#), "invalid type"),
        (first_id(r#"1, "note": "mine""#), "unknown field"),
        (first_id("2"), "do not rise"),
        (FROZEN.replace(r#""id": 3"#, r#""id": 4294967295"#), "no id is left"),
    ] {
        sandbox.write(HISTORY, text);
        assert_refused(&sandbox, sandbox.cli(PUBLISH).args(["--keep", "1"]), reason);
    }
}

#[test]
fn files_that_are_not_ours_stay() {
    let sandbox = site(1);
    let theirs = [".git/HEAD", "CNAME", "coverage/notes.txt", "coverage/runs/2/index.html"];
    theirs.iter().for_each(|name| sandbox.write(&format!("site/{name}"), name));
    (0..2).for_each(|_| _ = sandbox.cli(PUBLISH).args(["--keep", "1"]).exits(0));
    theirs.iter().for_each(|name| assert_eq!(sandbox.read(&format!("site/{name}")), *name));
    assert_eq!(sandbox.files("site/coverage/runs"), ["2", "4"]);
}

#[test]
fn someone_elses_page_or_folder_is_refused() {
    for (name, reason) in [("index.html", "of its own"), ("coverage/index.html", "new history")] {
        let sandbox = site(0);
        sandbox.write(&format!("site/{name}"), "mine");
        assert_refused(&sandbox, sandbox.cli(PUBLISH), reason);
    }
}

#[test]
fn links_in_the_site_are_not_followed() {
    let sandbox = site(1);
    let move_out = |name: &str, to: &str| {
        fs::rename(sandbox.path(name), sandbox.path(to)).unwrap();
        std::os::unix::fs::symlink(sandbox.path(to), sandbox.path(name)).unwrap();
        contents(&sandbox.path(to))
    };
    let moved = move_out("site/coverage/runs/1", "one");
    sandbox.cli(PUBLISH).args(["--keep", "1"]).exits(0);
    assert!(moved == contents(&sandbox.path("one")));
    move_out("site/coverage/runs", "all");
    assert_refused(&sandbox, sandbox.cli(PUBLISH), "is a link");
}

#[test]
fn a_publish_that_fails_changes_nothing() {
    let sandbox = site(1);
    let full_disk = r#"trap '' XFSZ; ulimit -f 2; exec "$@" --keep 1"#;
    assert_refused(&sandbox, shell(&sandbox, full_disk), "cannot write");
    sandbox.write("out.csv", "");
    assert_refused(&sandbox, sandbox.cli(PUBLISH), "out.csv");
}

#[test]
fn a_publish_that_is_killed_changes_nothing_and_the_next_clears_up() {
    let sandbox = site(1);
    let before = contents(&sandbox.path("site/coverage"));
    // Like SIGKILL, SIGXFSZ ends a process with no clean-up, and it always comes in mid-write.
    let killed = shell(&sandbox, r#"ulimit -c 0; ulimit -f 2; exec "$@" --keep 1"#).ends();
    assert!(killed.status.code().is_none() && sandbox.path(DRAFT).exists(), "{killed}");
    assert!(before == contents(&sandbox.path("site/coverage")));
    sandbox.cli(PUBLISH).exits(0);
    assert_eq!(ids(&sandbox), [1, 2]);
    assert!(!sandbox.path(DRAFT).exists());
}

#[test]
fn publishes_at_the_same_time_lose_no_run() {
    let sandbox = site(0);
    thread::scope(|threads| {
        (0..6).for_each(|_| _ = threads.spawn(|| sandbox.cli(PUBLISH).exits(0)))
    });
    assert_eq!(ids(&sandbox), [1, 2, 3, 4, 5, 6]);
    assert_eq!(sandbox.files("site/coverage/runs").len(), 6);
}

#[test]
fn a_run_that_lacks_a_program_is_not_green_and_one_with_no_data_is_not_compared_with() {
    let ran = |name| Row::event("ran").with("detail", name);
    let whole = csv(&[covered(300), uncovered(100), ran("queries"), ran("sorts")]);
    let sandbox = Sandbox::new();
    for rows in [&whole, &csv(&[]), &whole] {
        sandbox.write("out.csv", rows);
        sandbox.cli(PUBLISH).exits(0);
    }
    assert!(sandbox.read(PAGE).contains("New (0)"));
    sandbox.write("out.csv", csv(&[covered(300), ran("queries")]));
    sandbox.cli(PUBLISH).exits(0).prints("(tests missing)").tells("this run lacks: sorts");
    assert!(!sandbox.read(PAGE).contains("Fixed"));
}
