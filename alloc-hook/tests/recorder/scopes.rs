//! Which allocations are covered, uncovered or ignored.

use std::{io, panic, thread};

use retry_coverage::{Context, Kind, ignore, record_alloc, scope, with_retry};

use crate::support::{Rows, allocate_once, workload};

fn uncovered(rows: &Rows) -> (u64, u64) {
    rows.status("uncovered").through("allocate_once").totals()
}

#[test]
fn covered_work_is_totalled_under_the_function_that_opened_the_scope() {
    const LINE: u32 = line!() + 2;
    fn build_table() {
        scope(|| (0..5).for_each(|_| allocate_once(100)));
    }
    let rows = workload(build_table).run().rows();
    assert_eq!(uncovered(&rows), (0, 0));
    assert_eq!(rows.status("covered").totals(), (5, 500));
    let frame = rows.status("covered").only().call_stack;
    assert!(frame.ends_with(&format!("::build_table ({}:{LINE})", file!())), "{frame}");
}

#[test]
fn every_attempt_of_a_retry_is_covered() {
    let run = workload(|| {
        let mut failures = 0..2;
        let step = || {
            allocate_once(100);
            failures.next().map_or(Ok(()), |_| Err(io::Error::from(io::ErrorKind::OutOfMemory)))
        };
        with_retry(step).unwrap();
        allocate_once(1);
    })
    .run();
    assert_eq!(run.rows().status("covered").totals(), (3, 300));
    assert_eq!(uncovered(&run.rows()), (1, 1));
}

#[test]
fn ignored_work_is_in_no_row() {
    let run = workload(|| {
        ignore(|| {
            allocate_once(1000);
            scope(|| allocate_once(1000));
            record_alloc(Kind::Device, 0x1000, 1000);
        });
        scope(|| ignore(|| allocate_once(1000)));
        allocate_once(1);
    })
    .run();
    assert_eq!(uncovered(&run.rows()), (1, 1));
    assert_eq!(run.rows().status("covered").totals(), (0, 0));
    assert_eq!(run.rows().kind("DEVICE").totals().1, 0);
}

#[test]
fn the_outer_scope_goes_on_after_a_nested_one_ends() {
    fn inner_step() {
        scope(|| allocate_once(100));
    }
    fn outer_step() {
        scope(|| {
            allocate_once(10);
            inner_step();
            inner_step();
            allocate_once(10);
        });
    }
    let run = workload(|| {
        outer_step();
        allocate_once(1);
    })
    .run();
    let rows = run.rows();
    assert_eq!(rows.status("covered").through("inner_step").totals(), (2, 200));
    assert_eq!(rows.status("covered").through("outer_step").totals(), (2, 20));
    assert_eq!(uncovered(&rows), (1, 1));
    let nested = rows.status("nested").only();
    let [inner, outer] = nested.frames()[..] else { panic!("{nested:?}") };
    assert!(inner.contains("inner_step") && outer.contains("outer_step"), "{nested:?}");
    assert_eq!(nested.count, 2);
}

#[test]
fn a_caught_panic_leaves_only_the_scopes_that_it_unwound() {
    fn survivor() {
        scope(|| {
            ignore(|| panic::catch_unwind(|| scope(|| panic!("inner")))).unwrap_err();
            assert_eq!(Context::current().depth(), 1);
            allocate_once(100);
        });
    }
    let run = workload(|| {
        survivor();
        panic::catch_unwind(|| scope(|| scope(|| ignore(|| panic!("all"))))).unwrap_err();
        allocate_once(1);
    })
    .run();
    assert_eq!(run.rows().status("covered").through("survivor").totals(), (1, 100));
    assert_eq!(uncovered(&run.rows()), (1, 1));
}

#[test]
fn a_thread_is_outside_the_scope_unless_it_is_handed_the_context() {
    let run = workload(|| {
        scope(|| thread::spawn(|| allocate_once(1)).join().unwrap());
        scope(|| {
            let context = Context::current();
            let worker = thread::spawn(move || {
                context.run(|| allocate_once(1 << 20));
                allocate_once(10);
            });
            worker.join().unwrap();
        });
    })
    .run();
    assert_eq!(uncovered(&run.rows()), (2, 11));
    let handed = run.rows().status("in_scope").through("allocate_once");
    assert_eq!(handed.totals(), (1, 1 << 20));
}

#[test]
fn a_context_covers_only_while_its_scope_runs() {
    let run = workload(|| {
        let (turn, ended) = (std::sync::Barrier::new(2), scope(Context::current));
        ended.run(|| allocate_once(1));
        ended.run(|| scope(|| allocate_once(20_000)));
        let work = || {
            allocate_once(300_000);
            turn.wait();
            turn.wait();
            allocate_once(10);
        };
        thread::scope(|threads| {
            scope(|| {
                let context = retry_coverage::label("inner", Context::current);
                ignore(|| threads.spawn(move || context.run(work)));
                turn.wait();
            });
            turn.wait();
        });
    })
    .run();
    assert_eq!(uncovered(&run.rows()), (2, 11));
    assert_eq!(run.rows().status("in_scope").through("allocate_once").totals(), (2, 320_000));
}

#[test]
fn a_context_from_a_future_covers_between_its_polls_and_not_once_it_is_dropped() {
    use std::task::{self, Poll, Waker};

    use retry_coverage::FutureExt;

    let taken = std::cell::OnceCell::new();
    let pending = std::future::poll_fn(|_| {
        taken.get_or_init(Context::current);
        Poll::<()>::Pending
    });
    let mut future = Box::pin(pending.in_retry_scope());
    assert!(future.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending());
    assert!(taken.get().unwrap().run(retry_coverage::in_scope));
    drop(future);
    assert!(!taken.get().unwrap().run(retry_coverage::in_scope));
}
