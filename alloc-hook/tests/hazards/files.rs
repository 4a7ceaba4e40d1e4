//! The output, when it is shared, full or gone, and when the program changes what leads to it.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::{env, io};

use crate::support::{allocate_once, hold};
use crate::{complete, counts_exactly, has_request_of, journal_of, on_both_unwinders, os};

fn outgrow_journal() {
    retry_coverage::label("x".repeat(64 << 10), || drop(hold(8)));
}

#[test]
fn sixty_four_processes_make_one_new_file_with_one_header() {
    let mut child = crate::workload(|| allocate_once(100));
    // Stacks below this size are not resolved, which keeps so many processes quick.
    child.env("RETRY_COVERAGE_MIN_SIZE", "100");
    let running: Vec<_> = (["tuned", "portable"].iter().cycle().take(64))
        .map(|unwinder| child.env("RETRY_COVERAGE_UNWINDER", unwinder).spawn())
        .collect();
    let last = running.into_iter().map(|child| child.succeeds()).reduce(|_, last| last).unwrap();
    assert_eq!(last.files(), ["out.csv"]);
    assert_eq!(complete(&last).totals(), (64, 6400));
}

#[test]
fn closing_every_descriptor_and_changing_folder_harms_neither_side() {
    counts_exactly(1, || {
        // SAFETY: nothing in this process uses a descriptor above the standard three.
        (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
        fs::create_dir("elsewhere").and_then(|()| env::set_current_dir("elsewhere")).unwrap();
        let own = File::create("own").unwrap();
        outgrow_journal();
        allocate_once(8);
        assert_eq!(own.metadata().unwrap().len(), 0);
        assert_eq!(fs::read_dir(".").unwrap().count(), 1);
    });
}

/// The child must pass with one warning, and leave a journal that admits to its loss.
fn stops_recording(cause: &str, obstruct: fn()) {
    let body = || {
        allocate_once(4321);
        obstruct();
        outgrow_journal();
    };
    on_both_unwinders(body, |child| {
        let run = child.run();
        assert!(matches!(run.warnings()[..], [one] if one.contains(cause)), "{}", run.stderr);
        let journal = journal_of(child);
        assert!(has_request_of(&journal, 4321) && journal.losses().count() == 1);
    });
}

#[test]
fn a_full_disk_stops_the_recorder_and_not_the_program() {
    stops_recording("too large", || _ = os::limit(libc::RLIMIT_FSIZE, 64 << 10));
}

#[test]
fn running_out_of_descriptors_stops_the_recorder_and_not_the_program() {
    stops_recording("open files", || _ = os::limit(libc::RLIMIT_NOFILE, 3));
}

#[test]
fn losing_permission_stops_the_recorder_and_not_the_program() {
    stops_recording("denied", || {
        for entry in fs::read_dir(".").unwrap() {
            fs::set_permissions(entry.unwrap().path(), Permissions::from_mode(0o444)).unwrap();
        }
        // `setuid` would send the main thread to its signal stack, which std's `exit` unmaps under it.
        // SAFETY: no preconditions. Only root, whom permissions do not bind, is changed by it.
        unsafe { libc::setfsuid(65534) };
    });
}

#[test]
fn a_warning_that_cannot_be_written_does_not_kill_the_program() {
    let body = || {
        io::stderr().write_all(&[b'\n'; 1024]).unwrap();
        os::limit(libc::RLIMIT_FSIZE, 1024);
        outgrow_journal();
    };
    on_both_unwinders(body, |child| {
        child.run();
        assert_eq!(journal_of(child).losses().count(), 1);
    });
}

#[test]
fn a_disk_that_fills_in_mid_row_leaves_the_csv_as_it_was_and_the_journal() {
    let body = || {
        allocate_once(4321);
        os::limit(libc::RLIMIT_FSIZE, (1 << 20) + 300);
    };
    on_both_unwinders(body, |child| {
        fs::write(child.path("out.csv"), vec![b'\n'; 1 << 20]).unwrap();
        assert_eq!(child.run().warnings().len(), 1);
        assert_eq!(child.path("out.csv").metadata().unwrap().len(), 1 << 20);
        assert!(journal_of(child).finished);
    });
}

#[test]
fn a_deleted_folder_gives_one_warning() {
    let body = || fs::remove_dir_all("folder").unwrap();
    on_both_unwinders(body, |child| {
        fs::create_dir(child.path("folder")).unwrap();
        let out = child.path("folder/out.csv");
        let run = child.env("RETRY_COVERAGE_OUT", out).run();
        assert!(matches!(run.warnings()[..], [one] if one.contains("deleted")), "{}", run.stderr);
    });
}

#[test]
fn a_deleted_journal_does_not_look_clean() {
    let body = || {
        fs::read_dir(".")
            .unwrap()
            .for_each(|entry| fs::remove_file(entry.unwrap().path()).unwrap());
        outgrow_journal();
    };
    on_both_unwinders(body, |child| {
        let run = child.run();
        assert_eq!(run.warnings().len(), 1, "{}", run.stderr);
        assert!(run.rows().status("incomplete").only().detail.contains("deleted"));
    });
}
