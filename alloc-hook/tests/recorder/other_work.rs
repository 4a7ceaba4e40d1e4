//! A thread that turns to other work while it has a scope, a label or `ignore` open.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::thread;

use corosensei::{Coroutine, Yielder};
use generator::Gn;
use retry_coverage::{Context, assert_no_uncovered_above, ignore, in_scope, label, scope};

use crate::support::{allocate_once, failure, with_recording_on_and_off, workload};

const UNCOVERED: &str = "uncovered";
const COVERED: &str = "in_scope";

/// Each call of `allocate_once` in `body` has a size of its own. This gives the status and the label
/// that each must have, under both unwinders.
#[track_caller]
fn expect(body: impl FnOnce(), expected: &[(u64, &str, &str)]) {
    let mut workload = workload(body);
    for unwinder in ["tuned", "portable"] {
        let rows = workload.env("RETRY_COVERAGE_UNWINDER", unwinder).run().rows();
        std::fs::remove_file(workload.path("out.csv")).unwrap();
        let rows = rows.through("allocate_once");
        let mut found = Vec::from_iter(
            rows.iter()
                .filter(|row| row.status != "at_label_gap")
                .map(|row| (row.max_bytes.unwrap(), &*row.status, &*row.label)),
        );
        found.sort();
        assert_eq!(found, expected, "{unwinder}");
    }
}

/// Runs `body` on the only worker of a rayon pool.
fn on_worker(body: impl FnOnce() + Send) {
    rayon_core::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(body);
}

fn run_queued_job() {
    assert_eq!(rayon_core::yield_now(), Some(rayon_core::Yield::Executed));
}

#[test]
fn a_job_that_a_waiting_worker_takes_has_neither_its_scope_nor_its_label() {
    let body = || {
        rayon_core::spawn(|| {
            allocate_once(2);
            scope(|| allocate_once(3));
            label("b", || allocate_once(4));
            assert_eq!((in_scope(), Context::current().depth()), (false, 0));
        });
        label("a", || {
            scope(|| {
                allocate_once(1);
                run_queued_job();
                allocate_once(5);
                rayon_core::join(|| allocate_once(6), || allocate_once(7));
            })
        });
    };
    let expected = [
        (1, COVERED, "a"),
        (2, UNCOVERED, ""),
        (3, COVERED, ""),
        (4, UNCOVERED, "b"),
        (5, COVERED, "a"),
        (6, COVERED, "a"),
        (7, COVERED, "a"),
    ];
    expect(|| on_worker(body), &expected);
}

#[test]
fn a_job_is_recorded_though_the_worker_waits_inside_ignore() {
    let body = || {
        rayon_core::spawn(|| allocate_once(1));
        ignore(|| {
            run_queued_job();
            allocate_once(2);
        });
    };
    expect(|| on_worker(body), &[(1, UNCOVERED, "")]);
}

#[test]
fn a_task_on_the_scopes_own_thread_is_covered_only_with_a_context() {
    let body = || {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let other = runtime.spawn(async { allocate_once(1) });
        let query = async {
            let handed = tokio::spawn(Context::current().wrap(async { allocate_once(2) }));
            other.await.and(handed.await).unwrap();
            allocate_once(3);
        };
        label("a", || scope(|| runtime.block_on(query)));
    };
    expect(body, &[(1, UNCOVERED, ""), (2, COVERED, "a"), (3, COVERED, "a")]);
}

#[test]
fn an_assertion_sees_a_job_that_runs_while_its_thread_waits_in_a_scope() {
    with_recording_on_and_off(|| {
        on_worker(|| {
            rayon_core::spawn(|| allocate_once(5000));
            let message = failure(|| assert_no_uncovered_above(4096, || scope(run_queued_job)));
            assert!(message.contains("allocate_once"), "{message}");
        });
    });
}

/// Suspends once inside a label and a scope.
fn query(name: &str, first_size: usize, suspend: impl FnOnce()) {
    label(name, || {
        scope(|| {
            allocate_once(first_size);
            suspend();
            allocate_once(first_size + 1);
        })
    });
    // Two calls that the optimiser cannot merge, or they would have one stack and so one row.
    match name {
        "a" => {
            allocate_once(12);
            std::hint::black_box(name);
        }
        _ => allocate_once(22),
    }
}

/// The two leave their scopes in the order in which they opened them.
fn interleave(mut first: impl FnMut(), mut second: impl FnMut()) {
    first();
    allocate_once(1);
    second();
    first();
    allocate_once(2);
    scope(|| {
        second();
        allocate_once(3);
    });
    allocate_once(4);
    assert!(!in_scope());
}

const INTERLEAVED: [(u64, &str, &str); 10] = [
    (1, UNCOVERED, ""),
    (2, UNCOVERED, ""),
    (3, COVERED, ""),
    (4, UNCOVERED, ""),
    (10, COVERED, "a"),
    (11, COVERED, "a"),
    (12, UNCOVERED, ""),
    (20, COVERED, "b"),
    (21, COVERED, "b"),
    (22, UNCOVERED, ""),
];

/// Its stack unwinds into that of whoever resumed it.
fn linked_coroutine(name: &'static str, size: usize) -> impl FnMut() {
    let body = move |yielder: &Yielder<(), ()>, ()| query(name, size, || yielder.suspend(()));
    let mut coroutine = Coroutine::new(body);
    move || _ = coroutine.resume(())
}

/// Its stack ends where it starts.
fn separate_coroutine(name: &'static str, size: usize) -> impl FnMut() + Send {
    let mut coroutine = Gn::<()>::new_scoped_opt(1 << 15, move |mut yielder| {
        query(name, size, || yielder.yield_with(()));
    });
    move || _ = coroutine.resume()
}

#[test]
fn coroutines_that_suspend_inside_scopes_keep_them_to_themselves() {
    expect(|| interleave(linked_coroutine("a", 10), linked_coroutine("b", 20)), &INTERLEAVED);
}

#[test]
fn so_do_coroutines_whose_stacks_end_where_they_start() {
    expect(|| interleave(separate_coroutine("a", 10), separate_coroutine("b", 20)), &INTERLEAVED);
}

#[test]
fn coroutines_leave_no_scope_open_with_recording_off_either() {
    with_recording_on_and_off(|| interleave(linked_coroutine("a", 10), linked_coroutine("b", 20)));
}

#[test]
fn a_coroutine_takes_its_scope_to_another_thread() {
    let body = || {
        let mut resume = separate_coroutine("a", 10);
        resume();
        let elsewhere = move || {
            resume();
            allocate_once(1);
        };
        thread::spawn(elsewhere).join().unwrap();
        allocate_once(2);
    };
    let expected = [
        (1, UNCOVERED, ""),
        (2, UNCOVERED, ""),
        (10, COVERED, "a"),
        (11, COVERED, "a"),
        (12, UNCOVERED, ""),
    ];
    expect(body, &expected);
}

#[test]
fn the_same_work_stays_covered_on_a_grown_stack_and_at_any_depth() {
    fn descend(depth: u32) {
        match depth {
            0 => allocate_once(2),
            _ => stacker::maybe_grow(64 << 10, 256 << 10, || descend(depth - 1)),
        }
        std::hint::black_box(depth);
    }
    let body = || {
        scope(|| {
            stacker::grow(1 << 20, || label("a", || allocate_once(1)));
            descend(3000);
        })
    };
    expect(body, &[(1, COVERED, "a"), (2, COVERED, "")]);
}
