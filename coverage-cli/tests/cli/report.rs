//! `report`: the table and the files.

use serde_json::{Value, json};

use crate::support::{Row, Sandbox, csv, row};

fn engine() -> Sandbox {
    Sandbox::with_rows(&[
        row("db::scan (src/scan.rs:7) -> db::query (src/lib.rs:2)", 1024),
        row("db::sort (src/sort.rs:41) -> db::query (src/lib.rs:3)", 2048),
        row("db::join (src/join.rs:5)", 9216).covered(),
        row("db::upload (src/gpu.rs:9)", 512).device(),
        row("test::run_tests", 50_000),
    ])
}

#[test]
fn the_terminal_shows_the_share_the_sites_and_where_the_files_are() {
    let outcome = (engine().cli("report out.csv").exits(0))
        .prints("HOST: 75.0% of 12.0 KiB covered, 2 uncovered sites")
        .prints("db::sort  src/sort.rs:41")
        .prints("DEVICE: 0.0% of 512 B covered, 1 uncovered site")
        .prints("no frame of your own")
        .prints("retry-coverage-report")
        .omits("db::join");
    assert!(outcome.stdout.find("db::sort") < outcome.stdout.find("db::scan"), "{outcome}");
    assert_eq!(outcome.stderr, "");
}

#[test]
fn top_shortens_the_table_and_not_the_json() {
    let sandbox = engine();
    sandbox.cli("report out.csv --top 1").exits(0).prints("and 1 more site").omits("db::scan");
    assert_eq!(sandbox.last_report().functions(), ["db::sort", "db::scan", "db::upload"]);
}

#[test]
fn a_site_in_the_json_has_its_place_and_figures() {
    let held = row("db::sort (src/sort.rs:41)", 90).with("count", 3).with("max_bytes", 50);
    let sandbox = Sandbox::with_rows(&[held.with("peak_bytes", 70).with("gap_bytes", 20)]);
    let report = sandbox.report("out.csv");
    let expected = json!({
        "kind": "HOST", "status": "uncovered", "file": "src/sort.rs", "line": 41,
        "count": 3, "bytes": 90, "max_bytes": 50, "peak_bytes": 70, "gap_bytes": 20,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&report.site("db::sort")[field], value, "{field}");
    }
}

#[test]
fn each_kind_gets_its_own_flamegraphs_root_first() {
    let sandbox = engine();
    sandbox.cli("report out.csv -o deep/er").exits(0).prints("deep/er");
    assert!(sandbox.read("deep/er/summary.md").contains("sort"));
    let file = |name: &str| sandbox.read(&format!("deep/er/uncovered_allocations_{name}"));
    for ending in ["svg", "folded", "speedscope.json"] {
        let [host, device] = ["HOST", "DEVICE"].map(|kind| file(&format!("{kind}.{ending}")));
        assert!(host.contains("db::sort") && !host.contains("db::upload"), "{host}");
        assert!(device.contains("db::upload") && !device.contains("db::sort"), "{device}");
    }
    let folded = file("HOST.folded");
    let sort = folded.lines().find(|line| line.contains("db::sort")).unwrap();
    assert!(sort.starts_with("db::query") && sort.ends_with(" 2048"), "{sort}");
    let speedscope: Value = serde_json::from_str(&file("HOST.speedscope.json")).unwrap();
    assert_eq!(speedscope["profiles"][0]["unit"], "bytes");
}

#[test]
fn a_run_with_nothing_uncovered_is_a_success_and_replaces_the_last_report() {
    let sandbox = engine();
    sandbox.report("out.csv");
    sandbox.write("out.csv", csv(&[row("db::join (src/join.rs:5)", 64).covered()]));
    sandbox.cli("report out.csv").exits(0).prints("HOST: 100.0%");
    let report = sandbox.last_report();
    assert!(report.is_complete() && report.sites().is_empty());
    assert_eq!(sandbox.report_file("uncovered_allocations_HOST.folded"), "");
    let svg = sandbox.report_file("uncovered_allocations_HOST.svg");
    assert!(svg.contains("</svg>") && !svg.contains("db::sort"));
}

#[test]
fn one_uncovered_or_skipped_byte_keeps_the_share_below_100() {
    let covered = row("db::join (src/join.rs:5)", 1 << 30).covered();
    for rest in [row("db::f (src/lib.rs:1)", 1), Row::event("skipped").with("bytes", 1)] {
        Sandbox::with_rows(&[covered.clone(), rest]).cli("report out.csv").exits(0).prints("99.9%");
    }
}

#[test]
fn a_dash_reads_standard_input() {
    let text = csv(&[row("db::sort (src/sort.rs:41)", 8)]);
    Sandbox::new().cli("report -").stdin(&text).exits(0).prints("db::sort");
}

#[test]
fn colour_is_dropped_in_a_pipe_and_under_no_color() {
    let sandbox = engine();
    for (words, code) in [("report out.csv", 0), ("report missing.csv", 4)] {
        let forced = || sandbox.cli(words).env("CLICOLOR_FORCE", "1");
        assert!(forced().exits(code).to_string().contains('\u{1b}'));
        forced().env("NO_COLOR", "1").exits(code).omits("\u{1b}");
        sandbox.cli(words).exits(code).omits("\u{1b}");
    }
}

#[test]
fn a_name_stays_text_in_the_terminal_and_in_every_file() {
    let sandbox = Sandbox::with_rows(&[row("db::f\u{1b}[2J (src/<script>.rs:1)", 8)]);
    let coloured = sandbox.cli("report out.csv").env("CLICOLOR_FORCE", "1");
    coloured.exits(0).prints("db::f").omits("\u{1b}[2J");
    for name in sandbox.files("retry-coverage-report") {
        let bytes = std::fs::read(sandbox.path("retry-coverage-report").join(&name)).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("\u{1b}[2J"), "{name}");
        assert!(!(name.ends_with(".svg") && text.contains("<script>.rs")), "{name}");
    }
}
