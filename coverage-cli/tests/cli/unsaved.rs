//! A run that was not saved never passes for whole, and no command loses another's data.

use std::fs::{self, File};
use std::{thread, time::Duration};

use crate::preload::{allocating_in, c_project};
use crate::support::{Row, Sandbox, csv, device_alloc, row, workload};

#[test]
fn a_run_that_cannot_start_leaves_no_earlier_data() {
    let sandbox = Sandbox::with_rows(&[row("db::stale (src/lib.rs:1)", 8)]);
    sandbox.cli("run -- ./absent").exits(3).tells("cannot start \"./absent\"");
    assert_eq!(sandbox.files(""), ["out.csv"]);
    sandbox.cli("check out.csv --fail-under 0").exits(4).tells("could not start").omits("stale");
}

#[test]
fn the_data_of_a_killed_run_is_read_as_incomplete_until_the_next_run_removes_it() {
    let sandbox = c_project(&allocating_in("hole"));
    sandbox.write("out.csv", csv(&[row("db::stale (src/lib.rs:1)", 8)]));
    sandbox.cli("run -- sh -c").args(["./app; kill -9 $PPID"]).ends();
    sandbox.cli("check out.csv --fail-under 0").exits(4).tells("`retry-coverage run` was killed");
    assert_eq!(sandbox.report("out.csv").functions(), ["hole"]);
    sandbox.cli("run -- ./app").exits(0);
    assert!(sandbox.files("").iter().all(|name| !name.starts_with('.')));
}

#[test]
fn a_whole_run_that_could_not_be_saved_is_saved_by_merge() {
    let sandbox = c_project(&allocating_in("hole"));
    let script = r#"trap '' XFSZ; exec "$0" run -- sh -c './app; prlimit --pid $PPID --fsize=400'"#;
    let run = sandbox.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_retry-coverage")]);
    run.env("RETRY_COVERAGE_LEAVE_OUT", "prlimit").exits(4).tells("merge out.csv -o out.csv");
    sandbox.cli("merge out.csv -o out.csv").exits(0);
    assert!(sandbox.files("").iter().all(|name| !name.starts_with('.')));
    let report = sandbox.report("out.csv");
    assert_eq!((report.figures("hole"), report.is_complete()), ([1, 4321], true));
}

#[test]
fn a_second_run_does_not_take_the_output_of_a_live_one() {
    let sandbox = c_project(&allocating_in("hole"));
    let script = r#"./app; "$0" run -o out.csv -- ./app"#;
    let run = sandbox.cli("run -- sh -c").args([script, env!("CARGO_BIN_EXE_retry-coverage")]);
    run.exits(3).tells("another `retry-coverage run` is writing out.csv");
    assert_eq!(sandbox.report("out.csv").figures("hole"), [1, 4321]);
}

#[test]
fn a_kill_while_a_file_is_written_leaves_the_old_one_and_nothing_else() {
    let rows = Vec::from_iter((0..2000).map(|at| row(&format!("db::f{at} (src/a.rs:1)"), 8)));
    let sandbox = Sandbox::with_rows(&rows);
    let script = r#"ulimit -c 0; ulimit -f 8; exec "$0" merge out.csv -o out.csv"#;
    let merge = sandbox.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_retry-coverage")]);
    assert_eq!(merge.ends().status.code(), None);
    assert_eq!((sandbox.files(""), sandbox.read("out.csv")), (vec!["out.csv".into()], csv(&rows)));
}

#[test]
fn merge_in_place_leaves_a_live_process_its_journal() {
    let child = workload(|| {
        device_alloc(100);
        let mut merge = std::process::Command::new(env!("CARGO_BIN_EXE_retry-coverage"));
        assert!(merge.args(["merge", "out.csv", "-o", "out.csv"]).status().unwrap().success());
        device_alloc(20);
    });
    let sandbox = Sandbox::with_rows(&[row("db::earlier (src/lib.rs:1)", 8)]);
    child.recorded(&sandbox).exits(0);
    let report = sandbox.report("out.csv");
    assert_eq!((report.figures("device_alloc"), report.figures("earlier")), ([2, 120], [1, 8]));
    assert!(report.is_complete());
}

#[test]
fn a_process_that_waits_for_the_lock_appends_to_the_file_that_replaced_the_old_one() {
    let child = workload(|| device_alloc(100));
    let sandbox = Sandbox::with_rows(&[]);
    let old = File::open(sandbox.path("out.csv")).unwrap();
    old.lock().unwrap();
    thread::scope(|threads| {
        threads.spawn(|| child.recorded(&sandbox).exits(0));
        thread::sleep(Duration::from_secs(1));
        sandbox.write("new.csv", csv(&[]));
        fs::rename(sandbox.path("new.csv"), sandbox.path("out.csv")).unwrap();
        old.unlock().unwrap();
    });
    assert_eq!(sandbox.report("out.csv").figures("device_alloc"), [1, 100]);
}

#[test]
fn baselines_that_are_written_at_once_keep_every_site() {
    let sandbox = &Sandbox::new();
    thread::scope(|threads| {
        for number in 0..8 {
            let site = row(&format!("db::f{number} (src/{number}.rs:1)"), 4096 << (3 * number));
            sandbox.write(&format!("{number}.csv"), csv(&[site]));
            let words = format!("baseline --partial {number}.csv -o all.toml");
            threads.spawn(move || sandbox.cli(&words).exits(0));
        }
    });
    assert_eq!(sandbox.read("all.toml").matches("[[site]]").count(), 8);
}

#[test]
fn diff_gives_no_verdict_when_a_program_is_missing() {
    let (sandbox, site) = (Sandbox::new(), row("db::sort (src/lib.rs:1)", 8));
    let ran = |program| Row::event("ran").with("detail", program);
    sandbox.write("old.csv", csv(&[site.clone(), ran("unit"), ran("engine")]));
    sandbox.write("new.csv", csv(&[site, ran("unit")]));
    sandbox.cli("diff old.csv new.csv").exits(4).prints("engine");
    sandbox.cli("diff new.csv old.csv").exits(0);
}
