//! `run`, and data from the real recorder.

use std::hint::black_box;

use crate::support::{Sandbox, device_alloc, row, workload};

#[inline(never)]
fn buffer(bytes: usize) {
    black_box(Vec::<u8>::with_capacity(bytes));
}

#[test]
fn run_and_the_variable_give_the_same_exact_sites() {
    let child = workload(|| {
        (0..3).for_each(|_| buffer(1000));
        device_alloc(4096);
        retry_coverage::scope(|| buffer(70_000));
        retry_coverage::ignore(|| buffer(500));
    });
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).exits(0);
    child.under(sandbox.cli("run -o run.csv --")).exits(0).tells("1 program run in run.csv");
    assert_eq!(sandbox.files(""), ["out.csv", "run.csv"]);
    for file in ["out.csv", "run.csv"] {
        let report = sandbox.report(&format!("{file} --include-tests"));
        assert!(report.is_complete());
        assert_eq!(report.figures("cli::run::buffer"), [3, 3000]);
        assert!(report.site("buffer")["file"].as_str().unwrap().ends_with("tests/cli/run.rs"));
        assert_eq!(report.figures("device_alloc"), [1, 4096]);
        assert_eq!(report.site("device_alloc")["kind"], "DEVICE");
        assert_eq!(report.0["kinds"]["HOST"]["covered"]["bytes"], 70_000);
    }
}

#[test]
fn parallel_processes_add_up_and_replace_the_earlier_run() {
    let child = workload(|| buffer(100));
    let sandbox = Sandbox::with_rows(&[row("db::stale (src/lib.rs:1)", 8)]);
    let thrice = sandbox.cli("run --report -- sh -c").args([r#""$@" & "$@" & "$@"; wait"#, "sh"]);
    child.under(thrice).exits(0).prints("cli::run::buffer").omits("stale");
    let report = sandbox.report("out.csv");
    assert_eq!(report.figures("buffer"), [3, 300]);
    assert_eq!(report.0["processes"], 3);
    assert!(!report.functions().contains(&"db::stale"));
}

#[test]
fn a_failing_command_exits_3_and_its_data_is_kept() {
    let child = workload(|| {
        buffer(100);
        panic!("a failing test");
    });
    let sandbox = Sandbox::new();
    child.under(sandbox.cli("run --")).exits(3).tells("a failing test").tells("command failed");
    assert_eq!(sandbox.report("out.csv").figures("buffer"), [1, 100]);
}

#[test]
fn a_run_with_no_recorder_exits_4_and_leaves_no_earlier_data() {
    let sandbox = Sandbox::with_rows(&[row("db::stale (src/lib.rs:1)", 8)]);
    sandbox.cli("run --no-preload -- true").exits(4).tells("not linked").tells("not set");
    sandbox.cli("report out.csv").exits(4);
}

#[test]
fn an_unwritable_output_is_refused_before_the_command_starts() {
    let sandbox = Sandbox::new();
    sandbox.cli("run -o absent/out.csv -- echo began").exits(4).tells("absent").omits("began");
    sandbox.cli("run -o . -- echo began").exits(4).tells("is a folder").omits("began");
}

#[test]
fn the_command_gets_its_arguments_and_standard_input_unchanged() {
    let echo = Sandbox::new();
    let script = [r#"cat; printf '[%s]' "$@""#, "sh", "a b", "$HOME", "--report"];
    let outcome = echo.cli("run -- sh -c").args(script).stdin("in").exits(4);
    assert_eq!(outcome.stdout, "in[a b][$HOME][--report]");
}

#[test]
fn a_bad_setting_or_output_gives_one_warning_and_the_tests_pass() {
    let child = workload(|| buffer(100));
    for (name, value) in [("RETRY_COVERAGE_MIN_SIZE", "lots"), ("RETRY_COVERAGE_OUT", "no/o.csv")] {
        let sandbox = Sandbox::new();
        let outcome = child.recorded(&sandbox).env(name, value).exits(0).tells(value);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }
}

#[test]
fn a_linked_program_whose_output_folder_is_missing_is_named() {
    let child = workload(|| buffer(100));
    let sandbox = Sandbox::new();
    let script = r#""$@"; RETRY_COVERAGE_OUT=absent/out.csv "$@""#;
    let run = child.under(sandbox.cli("run --no-preload -- sh -c").args([script, "sh"]));
    run.exits(4).tells("could not create its journal");
}

#[test]
fn the_data_of_a_failed_command_is_incomplete() {
    let failing = workload(|| std::process::exit(1));
    let sandbox = Sandbox::new();
    failing.under(sandbox.cli("run --")).exits(3);
    sandbox.cli("baseline out.csv -o base.toml").exits(4).tells("some tests may not have run");
}

#[test]
fn a_file_that_is_not_ours_is_not_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", "[package]");
    sandbox.cli("run -o Cargo.toml -- true").exits(2).tells("would be replaced");
    assert_eq!(sandbox.read("Cargo.toml"), "[package]");
}

#[test]
fn printing_a_backtrace_is_not_charged_to_the_function_that_panicked() {
    let panics = workload(|| assert!(std::panic::catch_unwind(|| panic!("expected")).is_err()));
    let sandbox = Sandbox::new();
    panics.under(sandbox.cli("run --")).env("RUST_BACKTRACE", "1").exits(0);
    let host = &sandbox.report("out.csv").0["kinds"]["HOST"];
    let bytes = |group: &str| host[group]["bytes"].as_u64().unwrap_or(0);
    assert!(bytes("no_own_frame") > 1 << 20 && bytes("uncovered") < 1 << 14, "{host}");
}
