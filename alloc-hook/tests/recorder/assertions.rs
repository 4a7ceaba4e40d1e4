//! `assert_no_uncovered_above` and `assert_holds_at_most`, each with recording on and off.

use std::panic;
use std::sync::Barrier;
use std::thread;

use retry_coverage::{
    Context, Kind, assert_all_threads_hold_at_most, assert_holds_at_most,
    assert_no_uncovered_above, ignore, record_alloc, record_free, scope,
};

use crate::support::{allocate_once, failure, hold, with_recording_on_and_off, workload};

#[test]
fn only_an_uncovered_allocation_above_the_limit_fails_and_its_site_is_named() {
    with_recording_on_and_off(|| {
        let passing = || {
            allocate_once(1000);
            ignore(|| allocate_once(5000));
            scope(|| hold(5000))
        };
        assert_eq!(assert_no_uncovered_above(1000, passing).capacity(), 5000);
        let message = failure(|| {
            assert_no_uncovered_above(1000, || {
                passing();
                (hold(1001), hold(2000))
            })
        });
        let [heading, site] = Vec::from_iter(message.lines())[..] else { panic!("{message}") };
        assert_eq!(heading, "uncovered allocations above 1000 bytes:");
        assert!(site.contains("support::hold (alloc-hook/tests/"), "{message}");
        assert!(site.ends_with("): 2 of up to 2000 bytes"), "{message}");
    });
}

#[test]
fn holding_counts_what_is_live_at_once_and_names_the_largest_site_first() {
    with_recording_on_and_off(|| {
        let step = || {
            (0..10).for_each(|_| allocate_once(900));
            let _covered = scope(|| hold(700));
            allocate_once(300);
        };
        assert_holds_at_most(1000, step);
        let message = failure(|| assert_holds_at_most(999, step));
        let [heading, first, second] = Vec::from_iter(message.lines())[..] else {
            panic!("{message}")
        };
        assert_eq!(heading, "1000 bytes were held at once, and the limit is 999:");
        assert!(first.contains("::hold") && first.ends_with(": 700 bytes"), "{message}");
        assert!(second.contains("::allocate_once") && second.ends_with(": 300 bytes"), "{message}");
    });
}

#[test]
fn a_resized_block_counts_at_its_new_size_and_freeing_an_older_one_earns_nothing() {
    with_recording_on_and_off(|| {
        let older = hold(9000);
        let step = || {
            drop(older);
            hold(600).reserve_exact(1000);
        };
        assert!(failure(|| assert_holds_at_most(999, step)).starts_with("1000 bytes"));
    });
}

#[test]
fn device_memory_counts() {
    with_recording_on_and_off(|| {
        let step = || {
            for address in [1, 2] {
                record_alloc(Kind::Device, address, 500);
                record_free(Kind::Device, address);
            }
        };
        assert_holds_at_most(500, step);
        assert_no_uncovered_above(0, || scope(step));
        assert!(failure(|| assert_holds_at_most(499, step)).contains("device_memory_counts"));
        assert!(failure(|| assert_no_uncovered_above(499, step)).contains("2 of up to 500"));
    });
}

#[test]
fn assertions_that_are_open_at_once_see_only_their_own_thread() {
    with_recording_on_and_off(|| {
        let all_hold = Barrier::new(4);
        let step = |bytes| {
            all_hold.wait();
            let _block = hold(bytes);
            all_hold.wait();
        };
        thread::scope(|threads| {
            threads.spawn(|| step(1 << 20));
            threads.spawn(|| assert_holds_at_most(100, || step(100)));
            threads.spawn(|| assert_no_uncovered_above(200, || step(200)));
            let message = failure(|| assert_holds_at_most(100, || step(5000)));
            assert!(message.starts_with("5000 bytes"), "{message}");
        });
    });
}

#[test]
fn another_thread_counts_if_it_is_handed_the_context_and_its_frees_always_do() {
    const LARGE: usize = 100_000;
    with_recording_on_and_off(|| {
        assert_holds_at_most(LARGE + LARGE / 2, || {
            let block = hold(LARGE);
            thread::spawn(|| (hold(10 * LARGE), block).0.len()).join().unwrap();
            allocate_once(LARGE);
        });
        let handed = || {
            let context = Context::current();
            thread::spawn(move || context.run(|| allocate_once(LARGE))).join().unwrap();
        };
        assert_no_uncovered_above(LARGE - 1, || scope(handed));
        assert!(failure(|| assert_no_uncovered_above(LARGE - 1, handed)).contains("allocate_once"));
        assert!(failure(|| assert_holds_at_most(LARGE - 1, handed)).contains("allocate_once"));
    });
}

#[test]
fn an_outer_assertion_sees_inside_an_inner_one() {
    with_recording_on_and_off(|| {
        let step = || {
            let _outer = hold(600);
            assert_holds_at_most(400, || assert_no_uncovered_above(400, || allocate_once(400)));
        };
        assert_holds_at_most(1000, step);
        assert!(failure(|| assert_holds_at_most(999, step)).starts_with("1000 bytes"));
    });
}

#[test]
fn a_panic_inside_passes_through_and_the_outer_assertion_goes_on() {
    with_recording_on_and_off(|| {
        let message = failure(|| {
            assert_no_uncovered_above(100_000, || {
                let inner = || assert_holds_at_most(0, || panic::resume_unwind(Box::new(7_u8)));
                let payload = panic::catch_unwind(inner).unwrap_err();
                assert_eq!(payload.downcast_ref(), Some(&7_u8));
                allocate_once(100_001);
            })
        });
        assert!(message.ends_with("1 of up to 100001 bytes"), "{message}");
    });
}

#[test]
fn what_an_assertion_watches_is_recorded_once() {
    let run = workload(|| assert_holds_at_most(100, || allocate_once(100))).run();
    assert_eq!(run.rows().status("uncovered").through("allocate_once").totals(), (1, 100));
}

#[test]
fn a_context_from_before_an_assertion_or_from_an_inner_one_hides_nothing() {
    with_recording_on_and_off(|| {
        let older = Context::current();
        let over_the_limit = |step: &dyn Fn()| failure(|| assert_holds_at_most(1 << 19, step));
        assert!(over_the_limit(&|| older.run(|| allocate_once(1 << 20))).contains("allocate_once"));
        let through_inner = || {
            let inner = assert_holds_at_most(1 << 19, Context::current);
            inner.run(|| allocate_once(1 << 20));
        };
        assert!(over_the_limit(&through_inner).contains("allocate_once"));
    });
}

#[test]
fn only_the_form_for_all_threads_counts_an_engines_own_workers() {
    with_recording_on_and_off(|| {
        let (all_hold, megabyte) = (Barrier::new(3), 1 << 20);
        let work = || (hold(3 * megabyte), all_hold.wait());
        let engine = || thread::scope(|workers| (0..3).for_each(|_| drop(workers.spawn(work))));
        assert_holds_at_most(megabyte, engine);
        assert_all_threads_hold_at_most(10 * megabyte, engine);
        let message = failure(|| assert_all_threads_hold_at_most(8 * megabyte, engine));
        assert!(
            message.contains("support::hold") && message.contains(": 9437184 bytes"),
            "{message}"
        );
    });
}
