//! A process that is killed still tells what it saw.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill, raise};
use nix::unistd::Pid;

use crate::support::{Report, Sandbox, device_alloc, workload};

fn allocate_and_be_killed() {
    device_alloc(4096);
    raise(Signal::SIGKILL).unwrap();
}

#[track_caller]
fn assert_one_lower_bound(report: &Report) {
    assert_eq!(report.figures("device_alloc"), [1, 4096]);
    assert_eq!(report.site("device_alloc")["lower_bound"], true);
    assert!(!report.is_complete());
}

#[test]
fn report_reads_the_journal_and_merge_turns_it_into_rows_once() {
    let child = workload(allocate_and_be_killed);
    let sandbox = Sandbox::new();
    assert_eq!(child.recorded(&sandbox).ends().status.signal(), Some(Signal::SIGKILL as i32));
    sandbox.cli("report out.csv").exits(0).tells("1 journal").prints("INCOMPLETE").prints("≥4.0");
    assert_one_lower_bound(&sandbox.last_report());
    sandbox.cli("merge out.csv -o out.csv").exits(0).tells("killed");
    assert_eq!(sandbox.files(""), ["out.csv", "retry-coverage-report"]);
    assert_one_lower_bound(&sandbox.report("out.csv"));
}

#[test]
fn run_drops_old_journals_and_exits_4_when_a_kill_goes_unnoticed() {
    let child = workload(allocate_and_be_killed);
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).ends();
    child.under(sandbox.cli("run -- sh -c").args([r#""$@"; true"#, "sh"])).exits(4).tells("killed");
    assert_eq!(sandbox.files(""), ["out.csv"]);
    assert_one_lower_bound(&sandbox.report("out.csv"));
}

#[test]
fn the_allocation_that_aborts_the_process_is_in_the_report() {
    #[inline(never)]
    fn too_much() {
        black_box(Vec::<u8>::with_capacity(1 << 60));
    }
    let child = workload(too_much);
    let sandbox = Sandbox::new();
    child.under(sandbox.cli("run --report --")).exits(3).prints("out of memory here");
    let report = sandbox.last_report();
    assert_eq!(report.site("too_much")["refused"], true);
    assert_eq!(report.site("too_much")["max_bytes"], 1_u64 << 60);
}

#[test]
fn a_signal_to_run_ends_the_command_and_keeps_its_data() {
    let child = workload(|| {
        device_alloc(4096);
        kill(Pid::parent(), Signal::SIGTERM).unwrap();
        thread::sleep(std::time::Duration::from_secs(30));
    });
    let sandbox = Sandbox::new();
    child.under(sandbox.cli("run --")).exits(3).tells("SIGTERM");
    assert_one_lower_bound(&sandbox.report("out.csv"));
}

#[test]
fn a_damaged_journal_does_not_look_clean() {
    let sandbox = Sandbox::with_rows(&[]);
    sandbox.write("out.csv.1-1.journal", "not a journal");
    assert!(!sandbox.report("out.csv").is_complete());
}

#[test]
fn a_process_that_dies_between_writing_its_rows_and_deleting_its_journal_counts_once() {
    let child = workload(|| {
        device_alloc(4096);
        let [journal] = &journals_in(".".as_ref())[..] else { panic!("not one journal") };
        fs::create_dir("kept").unwrap();
        fs::hard_link(journal, Path::new("kept").join(journal)).unwrap();
    });
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).exits(0);
    let journal = &sandbox.files("kept")[0];
    fs::rename(sandbox.path("kept").join(journal), sandbox.path(journal)).unwrap();
    let report = sandbox.report("out.csv");
    assert_eq!((report.figures("device_alloc"), report.is_complete()), ([1, 4096], true));

    let rows = sandbox.read("out.csv");
    sandbox.write("out.csv", &rows[..rows.find("HOST,,finished").unwrap() - 9]);
    let report = sandbox.report("out.csv");
    assert_eq!((report.figures("device_alloc"), report.is_complete()), ([1, 4096], false));
}

fn journals_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some("journal".as_ref())).collect()
}
