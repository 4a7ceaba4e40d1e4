//! The environment variables. A bad one gives one warning and never fails the test.

use std::fs;

use retry_coverage::{label, scope};

use crate::support::{Rows, Run, allocate_once, workload};

const OUT: &str = "RETRY_COVERAGE_OUT";
const MIN_SIZE: &str = "RETRY_COVERAGE_MIN_SIZE";

#[track_caller]
fn assert_one_warning(run: &Run, cause: &str) {
    assert!(matches!(run.warnings()[..], [line] if line.contains(cause)), "{}", run.stderr);
}

#[test]
fn nothing_is_written_or_said_while_the_output_is_unset_or_empty() {
    let mut child = workload(|| scope(|| allocate_once(100)));
    child.command.env_remove(OUT);
    for run in [child.run(), child.env(OUT, "").run()] {
        assert_eq!((run.files(), run.stderr), (vec![], String::new()));
    }
}

#[test]
fn a_relative_output_is_taken_from_where_the_command_was_typed() {
    let mut child = workload(|| allocate_once(100));
    let typed_in = child.path("workspace");
    fs::create_dir(&typed_in).unwrap();
    let run = child.env(OUT, "out.csv").env("PWD", &typed_in).run();
    assert_eq!(run.files(), ["workspace"]);
    let rows = Rows::read(&typed_in.join("out.csv"));
    assert_eq!(rows.status("uncovered").through("allocate_once").totals(), (1, 100));
}

#[test]
fn without_pwd_a_relative_output_is_taken_from_the_first_working_folder() {
    let mut child = workload(|| {
        fs::create_dir("later").unwrap();
        std::env::set_current_dir("later").unwrap();
    });
    child.command.env_remove("PWD");
    assert_eq!(child.env(OUT, "out.csv").run().files(), ["later", "out.csv"]);
}

#[test]
fn allocations_below_the_minimum_size_are_one_total() {
    let mut child = workload(|| {
        label("sizes", || {
            allocate_once(1);
            allocate_once(1023);
            allocate_once(1024);
            scope(|| allocate_once(7));
        });
    });
    let rows = child.env(MIN_SIZE, "1KiB").run().rows().label("sizes");
    assert_eq!(rows.status("uncovered").totals(), (1, 1024));
    assert_eq!(rows.status("covered").totals(), (1, 7));
    let skipped = rows.status("skipped").only();
    assert_eq!((skipped.count, skipped.bytes), (2, Some(1024)));
}

#[test]
fn a_bad_minimum_size_warns_once_and_records_everything() {
    let run = workload(|| allocate_once(1)).env(MIN_SIZE, "plenty").run();
    assert_one_warning(&run, r#"RETRY_COVERAGE_MIN_SIZE="plenty""#);
    assert_eq!(run.rows().status("uncovered").through("allocate_once").totals(), (1, 1));
}

#[test]
fn an_unwritable_output_warns_once_and_names_the_path() {
    let mut child = workload(|| allocate_once(100));
    fs::create_dir(child.path("folder")).unwrap();
    fs::write(child.path("file"), "").unwrap();
    for name in ["missing/out.csv", "folder", "file/out.csv"] {
        let out = child.path(name);
        let run = child.env(OUT, &out).run();
        assert_one_warning(&run, out.to_str().unwrap());
        assert_eq!(run.files(), ["file", "folder"]);
    }
}

#[test]
fn an_output_that_turns_unwritable_warns_once_and_keeps_the_journal() {
    let run = workload(|| fs::create_dir("out.csv").unwrap()).run();
    assert_one_warning(&run, ".journal");
    assert!(run.files().iter().any(|name| name.ends_with(".journal")), "{:?}", run.files());
}
