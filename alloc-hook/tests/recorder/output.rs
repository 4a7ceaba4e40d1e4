//! The files that a process leaves.

use std::fs;
use std::hint::black_box;

use crate::support::{allocate_once, hold, workload};

#[test]
fn a_normal_exit_leaves_the_csv_and_no_journal() {
    let mut child = workload(|| ());
    let run = child.run();
    assert_eq!(run.files(), ["out.csv"]);
    let text = fs::read_to_string(child.path("out.csv")).unwrap();
    assert!(text.starts_with("kind,call_stack,status,count,bytes,max_bytes,label,test,"), "{text}");
    let counts =
        ["started", "finished", "killed"].map(|status| run.rows().status(status).totals().0);
    assert_eq!(counts, [1, 1, 0]);
}

#[test]
fn a_stack_is_the_std_call_then_own_frames_with_relative_paths() {
    let rows = workload(|| allocate_once(1)).run().rows();
    let row = rows.status("uncovered").through("allocate_once").only();
    let frames = row.frames();
    assert!(frames[0].contains("with_capacity"), "{frames:#?}");
    assert!(frames[1].starts_with("recorder::support::allocate_once ("), "{frames:#?}");
    assert!(frames[1].contains("tests/support/mod.rs:"), "{frames:#?}");
    assert!(frames[1..].iter().all(|frame| frame.contains("recorder::")), "{frames:#?}");
    assert_eq!(rows.through("(/").len(), 0, "{:#?}", rows.through("(/"));
}

#[test]
fn no_way_in_and_no_unwinder_leaves_a_frame_of_ours_in_a_stack() {
    let mut child = workload(|| {
        retry_coverage::label("ways in", || {
            let mut grown = hold(1);
            grown.reserve(100);
            black_box((grown, vec![0_u8; black_box(10)]));
            retry_coverage::record_alloc(retry_coverage::Kind::Device, 0x1000, 5);
        });
    });
    for unwinder in ["tuned", "portable"] {
        let rows = child.env("RETRY_COVERAGE_UNWINDER", unwinder).run().rows();
        let rows = rows.label("ways in").status("uncovered");
        assert_eq!(rows.len(), 4, "{rows:#?}");
        for row in rows.iter() {
            let own = usize::from(row.kind == "HOST");
            assert!(row.frames()[own..].iter().all(|frame| frame.contains("/tests/")), "{row:#?}");
        }
        fs::remove_file(child.path("out.csv")).unwrap();
    }
}

#[test]
fn parallel_processes_share_one_csv() {
    let mut child = workload(|| (0..10).for_each(|_| allocate_once(100)));
    let running = [(); 8].map(|()| child.spawn());
    let [.., last] = running.map(|child| child.succeeds());
    assert_eq!(last.files(), ["out.csv"]);
    let rows = last.rows();
    assert_eq!(rows.status("uncovered").through("allocate_once").totals(), (80, 8000));
    assert_eq!(rows.status("finished").totals().0, 8);
}

#[test]
fn a_killed_process_leaves_its_journal() {
    let run = workload(|| {
        // SAFETY: raising a signal has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    })
    .spawn()
    .dies_by(libc::SIGKILL);
    let [file] = &run.files()[..] else { panic!("{:?}", run.files()) };
    assert!(file.starts_with("out.csv.") && file.ends_with(".journal"), "{file}");
}

#[test]
fn a_failed_test_is_recorded_and_still_fails() {
    let run = workload(|| {
        allocate_once(100);
        panic!("the test fails");
    })
    .spawn()
    .wait();
    assert_eq!(run.status.code(), Some(101));
    assert_eq!(run.rows().status("uncovered").through("allocate_once").totals(), (1, 100));
}
