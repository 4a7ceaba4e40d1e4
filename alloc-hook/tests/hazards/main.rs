//! The recorder beside a program's locks, threads, limits and endings, on both unwinders.
//!
//! `.ci/soak` repeats the tests in `locks`.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod blocks;
mod files;
mod libraries;
mod locks;
mod os;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod threads;

use std::hint::black_box;
use std::{fs, thread};

use retry_coverage::format::journal::{self, Journal};
use support::{Rows, Run, Workload, allocate_once, workload};

retry_coverage::install!();

/// Hands `check` the child once for each unwinder, with no output left from before.
fn on_both_unwinders(body: impl FnOnce(), check: impl Fn(&mut Workload)) {
    let mut child = workload(body);
    for unwinder in ["tuned", "portable"] {
        println!("on the {unwinder} unwinder");
        check(child.env("RETRY_COVERAGE_UNWINDER", unwinder));
        clear(&child);
    }
}

/// Only the preload library, which `.ci/preloaded` asks for, records a forked child.
fn forks_are_recorded() -> bool {
    std::env::var_os("TEST_PRELOAD_LIBRARY").is_some()
}

fn clear(child: &Workload) {
    fs::remove_dir_all(child.path("")).and_then(|()| fs::create_dir(child.path(""))).unwrap();
}

/// The child must succeed with complete data, in which `allocate_once` has this count.
#[track_caller]
fn counts_exactly(count: usize, body: impl FnOnce()) {
    on_both_unwinders(body, |child| assert_eq!(complete(&child.run()).totals().0, count as u64));
}

/// The rows of `allocate_once`, from a run that lost nothing.
#[track_caller]
fn complete(run: &Run) -> Rows {
    let rows = run.rows();
    assert_eq!(run.warnings(), [""; 0]);
    assert!(rows.status("incomplete").is_empty(), "{:#?}", rows.status("incomplete"));
    assert_eq!(rows.status("finished").len(), rows.status("started").len());
    rows.status("uncovered").through("allocate_once")
}

/// The one journal that the child left.
#[track_caller]
fn journal_of(child: &Workload) -> Journal {
    let paths = journal::paths_beside(&child.path("out.csv")).unwrap();
    assert_eq!(paths.len(), 1, "{paths:?}");
    Journal::read(&paths[0]).unwrap()
}

fn has_request_of(journal: &Journal, bytes: usize) -> bool {
    journal.keys.iter().any(|key| key.requests.max_bytes == bytes as u64)
}

/// Allocates once, on a stack that differs for each `path`.
#[inline(never)]
fn new_stack(path: usize) {
    match path {
        0 => allocate_once(8),
        _ if path.is_multiple_of(2) => new_stack(path / 2),
        _ => {
            new_stack(path / 2);
            black_box(1);
        }
    }
    black_box(path);
}

fn on_threads(count: usize, work: impl Fn(usize) + Sync) {
    thread::scope(|threads| {
        for index in 0..count {
            let work = &work;
            threads.spawn(move || work(index));
        }
    });
}

/// Starts threads that run `work` until the process ends.
fn in_background(count: usize, work: fn(usize)) {
    for _ in 0..count {
        thread::spawn(move || (0..usize::MAX).for_each(work));
    }
}
