//! `inject` on whole programs: the `verdicts` example, and a suite under `cargo test`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Outcome, Project, Report, Sandbox, build_tests, row};

/// Fails unless stdout is one JSON value and nothing else.
#[track_caller]
pub fn campaign(outcome: &Outcome) -> Report {
    Report(serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome}")))
}

/// Each site as `verdict name`, worst first.
pub fn verdicts(campaign: &Report) -> Vec<String> {
    let line = |site: &Value| {
        let name = site["function"].as_str().unwrap().rsplit("::").next().unwrap();
        format!("{} {name}", site["verdict"].as_str().unwrap())
    };
    campaign.sites().iter().map(line).collect()
}

#[test]
fn each_site_of_the_example_gets_its_verdict_and_a_command_that_replays_it() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/src/bin/verdicts.rs");
    let (example, sandbox) = (fs::read_to_string(example).unwrap(), Sandbox::new());
    let source = example[example.find("\nuse ").unwrap()..]
        .replace("retry_coverage::install!();", "")
        .replace("fn main", "#[test] fn main");
    build_tests(&sandbox, &source, &[]);
    let words = "inject --format json --jobs 3 --timeout 3s -o kept.json -- ./tests --skip";
    let found = campaign(&sandbox.cli(words).args(["it's $odd"]).exits(1).tells("/7] aborted"));
    assert_eq!(
        verdicts(&found),
        [
            "aborted copy_infallibly",
            "hung keep_the_turn",
            "failed duplicate_rows",
            "leaked leak_a_block",
            "not-reached unchecked_device_block",
            "recovered checked_device_block",
            "recovered copy_rows",
        ]
    );
    let leaked = found.sites().iter().map(|site| site["leaked_bytes"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(leaked), [0, 0, 0, 4096, 0, 0, 0]);
    assert_eq!(found.site("::checked_device_block")["kind"], "DEVICE");

    let folder = Path::new(env!("CARGO_BIN_EXE_retry-coverage")).parent().unwrap();
    for (site, output) in
        [("duplicate_rows", "rows were lost or repeated"), ("copy_infallibly", "24 bytes failed")]
    {
        let replay = found.site(site)["replay"].as_str().unwrap();
        let shell = sandbox.command("/bin/sh").env("PATH", folder).args(["-c", replay]);
        let run = shell.exits(1).tells("-- gdb --args ./tests");
        assert!(format!("{run}").contains(output), "{run}");
    }
    let kept = Report(serde_json::from_str(&sandbox.read("kept.json")).unwrap());
    assert_eq!(verdicts(&kept), verdicts(&found));
}

/// The sites differ in the length of their names, so the optimiser cannot merge them.
const SUITE: &str = r#"#[cfg(test)] mod suite {
use retry_coverage::{Context, scope};
use std::{fs::File, hint::black_box, io::Write, thread};
macro_rules! sites { ($($name:ident)*) => { $(#[inline(never)] fn $name() {
    let mut rows = Vec::<u8>::new();
    while rows.try_reserve(black_box(stringify!($name).len())).is_err() {}
    black_box(rows);
})* } }
sites!(alone on_a_thread on_a_tokio_worker);
#[inline(never)] fn removed() { scope(|| drop(Box::new(8))) }
#[test] fn first() { scope(alone); removed() }
#[test] fn threaded() {
    let worker = thread::Builder::new().name("loader".into());
    worker.spawn(|| scope(on_a_thread)).unwrap().join().unwrap();
}
#[test] fn tokio() {
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    let outside = Context::current();
    scope(|| {
        let task = Context::current().wrap(async { on_a_tokio_worker() });
        outside.run(|| runtime.block_on(runtime.spawn(task)).unwrap());
    });
}
#[test] fn bystander() { write!(File::options().append(true).create(true).open("runs").unwrap(), "+").unwrap() }
}"#;

#[test]
fn an_optimised_build_is_failed_on_any_thread_with_either_unwinder() {
    let sandbox = Sandbox::new();
    build_tests(&sandbox, SUITE, &["-Copt-level=3", "-Cdebuginfo=line-tables-only"]);
    for unwinder in ["tuned", "portable"] {
        let inject = sandbox.cli("inject --format json -- ./tests");
        assert_eq!(
            verdicts(&campaign(&inject.env("RETRY_COVERAGE_UNWINDER", unwinder).exits(0))),
            [
                "not-reached removed",
                "recovered on_a_tokio_worker",
                "recovered on_a_thread",
                "recovered alone"
            ]
        );
    }
}

#[test]
fn under_cargo_test_only_a_test_that_reaches_the_site_is_run() {
    let sandbox = Sandbox::new();
    let project = Project::new(&sandbox, "", "[workspace]");
    project.write("src/lib.rs", &format!("retry_coverage::install!();\n{SUITE}"));
    let inject = |site: &str| {
        sandbox.write("runs", "");
        let words = format!("inject --format json --timeout 50 --site {site} --");
        let cargo = [env!("CARGO"), "test", "--offline", "--lib", "--", "suite", "--nocapture"];
        let found = campaign(&project.cli(&words).args(cargo).exits(0));
        assert_eq!(verdicts(&found), [format!("recovered {site}")]);
        (found.site(site)["test"].clone(), sandbox.read("runs").len())
    };
    assert_eq!(inject("alone"), ("suite::first".into(), 1));
    // No test is named `loader`, so the whole suite has to run: as a control, and as the trial.
    assert!(matches!(inject("on_a_thread"), (Value::Null, 3..)));
}

const FROZEN: &str = include_str!("../frozen/verdicts-1.json");

#[test]
fn the_report_shows_three_levels_from_verdicts_of_format_1() {
    let sandbox = Sandbox::with_rows(&[row("engine::scan (src/scan.rs:1)", 8)]);
    sandbox.cli("report out.csv").exits(0).omits("proven");
    sandbox.write("retry-coverage-verdicts.json", FROZEN.replace("copy_rows", "<b>rows"));
    let levels = "1 uncovered, 4 covered but not proven, 3 proven";
    sandbox.cli("report out.csv").exits(0).prints(levels);
    for file in ["summary.md", "index.html"] {
        let text = sandbox.report_file(file);
        for part in [levels, "not-reached", "try_reserve", "4.0 KiB more live"] {
            assert!(text.contains(part), "{file} lacks {part}");
        }
    }
    assert!(!sandbox.report_file("index.html").contains("<b>rows"));
}

#[test]
fn a_verdict_file_that_cannot_be_read_is_named_and_left_alone() {
    let sandbox = Sandbox::with_rows(&[]);
    let later = FROZEN.replace("\"format\": 1", "\"format\": 3");
    for (text, mend) in [(later.as_str(), "upgrade"), (&FROZEN[..200], "move the file away")] {
        sandbox.write("old.json", text);
        sandbox.cli("report out.csv --verdicts old.json").exits(4).tells("old.json").tells(mend);
        sandbox.cli("inject -o old.json -- true").exits(4).tells(mend);
        assert_eq!(sandbox.read("old.json"), text);
    }
}
