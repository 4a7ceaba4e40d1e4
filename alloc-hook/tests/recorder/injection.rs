//! Forcing failures from inside a test, each with recording on and off.

use std::collections::TryReserveError;
use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use retry_coverage::inject::{
    fail_each_allocation, fail_each_allocation_if_any, force_retries, force_splits,
};
use retry_coverage::pool::Pool;
use retry_coverage::{
    Context, Kind, OutOfMemory, Retry, check_alloc, ignore, scope, with_retry, with_split,
};

use crate::support::{allocate_once, failure, with_recording_on_and_off};

fn reserve() -> Result<(), TryReserveError> {
    black_box(Vec::<u8>::new()).try_reserve(100)
}

fn attempts() -> usize {
    let mut attempts = 0;
    let step = || {
        attempts += 1;
        allocate_once(100);
        reserve()
    };
    with_retry(step).unwrap();
    attempts
}

fn pieces<E: std::error::Error + 'static>(mut step: impl FnMut() -> Result<(), E>) -> Vec<usize> {
    with_split(0..8, |rows| step().map(|()| rows.len())).map(Result::unwrap).collect()
}

#[test]
fn forced_retries_fail_only_fallible_requests_in_a_scope_and_never_split() {
    with_recording_on_and_off(|| {
        let step = || reserve().and(scope(|| ignore(reserve))).map(|()| attempts());
        assert_eq!(force_retries(3, step), Ok(4));
        assert_eq!(force_retries(3, || pieces(reserve)), [8]);
        assert_eq!(attempts(), 1);
    });
}

#[test]
fn a_split_is_forced_only_into_a_scope_that_can_split() {
    with_recording_on_and_off(|| {
        assert_eq!(force_splits(2, || (attempts(), pieces(reserve))), (1, vec![2, 2, 4]));
        assert_eq!(force_splits(1, || pieces(|| check_alloc(Kind::Device, 8))), [4, 4]);
        assert!(failure(|| force_splits(1, attempts)).contains("only 0 of 1 failures"));
    });
}

#[test]
fn a_forced_failure_does_not_steer_a_later_real_one() {
    with_recording_on_and_off(|| {
        force_retries(1, attempts);
        let (task, mut attempts) = (Pool::new(10).task(), 0);
        let consumer = task.consumer("sorter");
        let too_large = |(): &mut ()| {
            attempts += 1;
            consumer.grant(11)
        };
        assert!(Retry::new().run(&mut (), too_large).is_err());
        assert_eq!(attempts, 1);
    });
}

#[test]
fn failing_each_allocation_passes_a_restored_step_and_catches_one_that_repeats_rows() {
    with_recording_on_and_off(|| {
        let step =
            |rows: &mut Vec<u8>| (0..5).try_for_each(|row| reserve().map(|()| rows.push(row)));
        let check = |run: &dyn Fn(&mut Vec<u8>)| {
            fail_each_allocation(|| {
                let mut rows = Vec::new();
                run(&mut rows);
                assert_eq!(rows, [0, 1, 2, 3, 4]);
            })
        };
        assert_eq!(check(&|rows| Retry::new().run(rows, step).unwrap()), 5);
        let message = failure(|| check(&|rows| with_retry(|| step(rows)).unwrap()));
        assert!(message.contains("[0, 0, 1, 2, 3, 4]"), "{message}");
        let message = failure(|| fail_each_allocation(|| allocate_once(8)));
        assert!(message.contains("nothing was injected"), "{message}");
        assert_eq!(fail_each_allocation_if_any(|| allocate_once(8)), 0);
        assert_eq!(fail_each_allocation_if_any(|| with_retry(reserve).unwrap()), 1);
    });
}

#[test]
fn a_pools_grants_and_pages_fail_and_nothing_stays_held() {
    with_recording_on_and_off(|| {
        let pool = Pool::new(1 << 20);
        let task = pool.task();
        let consumer = task.consumer("sorter");
        let step = || Ok::<_, OutOfMemory>((consumer.grant(100)?, consumer.page(4096)?));
        let failures = fail_each_allocation(|| {
            let _held = with_retry(step).unwrap();
            assert_eq!(pool.used(), 4196);
        });
        assert!(failures >= 2, "{failures}");
        assert_eq!(force_splits(1, || pieces(|| step().map(drop))), [4, 4]);
        assert_eq!(pool.used(), 0);
    });
}

#[test]
fn failures_follow_a_context_and_reach_no_other_thread() {
    with_recording_on_and_off(|| {
        let all_armed = &Barrier::new(4);
        thread::scope(|threads| {
            for retries in 0..4 {
                let step = move || {
                    all_armed.wait();
                    assert_eq!(thread::spawn(attempts).join().unwrap(), 1);
                    let context = Context::current();
                    thread::spawn(move || context.run(attempts)).join().unwrap()
                };
                threads.spawn(move || assert_eq!(force_retries(retries, step), retries + 1));
            }
        });
    });
}

#[test]
fn a_panic_while_armed_unwinds_unharmed_and_disarms() {
    struct Cleanup;
    impl Drop for Cleanup {
        fn drop(&mut self) {
            assert_eq!(attempts(), 1);
        }
    }
    with_recording_on_and_off(|| {
        let panics = || {
            let _cleanup = Cleanup;
            scope(|| panic!("row {}", black_box(7)))
        };
        assert_eq!(failure(|| force_retries(5, panics)), "row 7");
        assert_eq!(attempts(), 1);
    });
}

#[test]
fn a_call_that_aborts_on_a_fallible_ones_error_is_never_failed() {
    let failures = retry_coverage::inject::fail_each_allocation(|| {
        let (mut exact, mut map) = (Vec::<u8>::new(), std::collections::HashMap::new());
        exact.reserve_exact(100);
        map.insert(1, 1);
        _ = exact.try_reserve(1000);
    });
    assert_eq!(failures, 1);
}
