//! Tasks on threads: shares, waits, and who gives way.

use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use retry_coverage::pool::Pool;
use retry_coverage::{Cause, OutOfMemory, with_retry, with_split};

use crate::fixtures::{bounded, cache, cache_with, cause, let_others_block, patient_pool};

#[test]
fn a_task_alone_may_take_everything_and_is_spilled_down_to_its_share() {
    let pool = patient_pool(100);
    let (first, second) = (pool.task(), pool.task());
    let greedy = cache(&first, &[10; 10]);
    let late = second.consumer("late");
    let _half = late.try_grant(50).unwrap();
    assert_eq!((cause(late.try_grant(10)), greedy.held()), (Cause::RollBack, 50));
}

#[test]
fn a_refusal_names_the_largest_consumers() {
    let task = patient_pool(100).task();
    let sizes = [("a", 10), ("b", 40), ("c", 5), ("d", 20)];
    let _held = sizes.map(|(name, bytes)| task.consumer(name).grant(bytes).unwrap());
    let error = task.consumer("e").grant(usize::MAX).unwrap_err();
    assert_eq!(error.cause(), Cause::TooLarge);
    assert!(error.to_string().ends_with(r#""b" 40 bytes, "d" 20 bytes, "a" 10 bytes"#), "{error}");
}

#[test]
fn a_task_that_could_not_fit_even_alone_is_told_without_a_wait() {
    bounded(|| {
        let pool = patient_pool(100);
        let (busy, task) = (pool.task(), pool.task());
        let consumer = task.consumer("join");
        let _held = (busy.consumer("busy").grant(10).unwrap(), consumer.grant(60).unwrap());
        assert_eq!([(); 2].map(|()| cause(consumer.grant(60))), [Cause::RollBack, Cause::Split]);
    });
}

#[test]
fn when_every_task_waits_they_roll_back_and_then_one_splits() {
    bounded(|| {
        let (pool, told, all_hold) = (patient_pool(100), Mutex::new(Vec::new()), Barrier::new(2));
        let work = |name: &'static str, task: retry_coverage::pool::Task, bytes| {
            let consumer = task.consumer(name);
            let _kept = consumer.grant(40).unwrap();
            all_hold.wait();
            let pieces = with_split(0..bytes, |rows| {
                let note = |error: &OutOfMemory| told.lock().unwrap().push((name, error.cause()));
                consumer.grant(rows.len()).map(|grant| grant.bytes()).inspect_err(note)
            });
            assert_eq!(pieces.map(Result::unwrap).sum::<usize>(), bytes);
        };
        let (old, young) = (pool.task(), pool.task());
        thread::scope(|scope| {
            scope.spawn(|| work("old", old, 40));
            scope.spawn(|| work("young", young, 30));
        });
        let first = [("young", Cause::RollBack), ("old", Cause::RollBack), ("old", Cause::Split)];
        assert_eq!(told.into_inner().unwrap()[..3], first);
    });
}

#[test]
fn a_holder_that_waits_on_the_asking_task_ends_in_an_error() {
    bounded(|| {
        let pool = patient_pool(100).with_patience(Duration::from_millis(20));
        let (holder, asking) = (pool.task(), pool.task());
        let (_held, mut attempts) = (holder.consumer("holder").grant(80).unwrap(), 0);
        let outcome = with_retry(|| {
            attempts += 1;
            asking.consumer("asking").grant(50)
        });
        assert_eq!((cause(outcome), attempts), (Cause::TimedOut, 1));
    });
}

#[test]
fn nobody_splits_while_another_task_is_still_releasing() {
    bounded(|| {
        let pool = patient_pool(100);
        let (releasing, task) = (pool.task(), pool.task());
        let mut held = releasing.consumer("releasing").grant(90).unwrap();
        let consumer = task.consumer("join");
        let _kept = consumer.grant(10).unwrap();
        thread::spawn(move || {
            for left in [70, 40, 0] {
                let_others_block();
                held.shrink_to(left);
            }
        });
        assert_eq!(consumer.grant(80).unwrap().bytes(), 80);
    });
}

#[test]
fn a_consumer_that_another_task_is_spilling_waits_for_the_spill() {
    bounded(|| {
        let pool = patient_pool(100);
        let (greedy, late, (began, spill_began)) = (pool.task(), pool.task(), mpsc::channel());
        let cache = cache_with(&greedy, &[100], move |_| {
            began.send(()).unwrap();
            let_others_block();
            Ok(())
        });
        let thread = thread::spawn(move || late.consumer("late").grant(50).unwrap());
        spill_began.recv().unwrap();
        let _grants = (cache.grant(50).unwrap(), thread.join().unwrap());
        assert_eq!(pool.used(), 100);
    });
}

#[test]
fn a_consumer_that_was_too_busy_to_spill_is_asked_again() {
    bounded(|| {
        let pool = patient_pool(100);
        let (greedy, late) = (pool.task(), pool.task());
        let (store, stored) = mpsc::channel();
        let (stored, (asked, was_asked)) = (Mutex::new(stored), mpsc::channel());
        let cache = greedy.spilling_consumer("cache", move |_, _| {
            stored.lock().unwrap().try_iter().for_each(drop);
            asked.send(()).map_err(std::io::Error::other)
        });
        let in_hand = cache.grant(100).unwrap();
        let thread = thread::spawn(move || late.consumer("late").grant(50).unwrap());
        was_asked.recv().unwrap();
        store.send(in_hand).unwrap();
        assert_eq!((thread.join().unwrap().bytes(), cache.held()), (50, 0));
    });
}

#[test]
fn many_tasks_that_want_more_than_the_pool_all_finish() {
    bounded(|| {
        let (pool, start) = (patient_pool(1000), Barrier::new(16));
        let work = |seed| {
            let (task, mut random) = (pool.task(), fastrand::Rng::with_seed(seed));
            let (consumer, _cache) = (task.consumer("step"), cache(&task, &[10, 10]));
            start.wait();
            for _ in 0..10 {
                let (rows, mut done) = (random.usize(1..400), Vec::new());
                let pieces = task.retry().split(&mut done, 0..rows, |done, rows| {
                    done.extend(rows.clone());
                    let grants = (0..3).map(|_| {
                        thread::sleep(Duration::from_micros(10));
                        consumer.grant(rows.len())
                    });
                    grants.collect::<Result<Vec<_>, _>>().map(drop)
                });
                pieces.for_each(Result::unwrap);
                assert!(done.into_iter().eq(0..rows) && pool.used() <= 1000);
            }
        };
        thread::scope(|scope| (0..16).for_each(|seed| drop(scope.spawn(move || work(seed)))));
        assert_eq!(pool.used(), 0);
    });
}

#[test]
fn the_forms_that_never_wait_take_the_arguments_of_those_that_do() {
    let pool = Pool::new(1000);
    let task = pool.task();
    let consumer = task.consumer("scan");
    let exact = consumer.try_page_exact(600).unwrap();
    assert!(consumer.try_page_exact(600).is_err());
    let rest = consumer.try_page_within(100..=600).unwrap();
    assert_eq!((exact.size(), rest.size()), (600, 400));
}

/// These had the traits in release 1, and the pool's insides must not take them away.
const _: () = {
    use retry_coverage::pool::{Closed, Grant, Page, Task};
    use std::panic::{RefUnwindSafe, UnwindSafe};

    const fn is_portable<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    is_portable::<(Pool, Task, Grant, Page, Closed, retry_coverage::RetryFailure<u8>)>();
};

#[test]
fn a_callback_that_frees_a_little_each_time_is_called_until_there_is_room() {
    let pool = patient_pool(1000);
    let task = pool.task();
    let _cache = cache(&task, &[1; 1000]);
    let grant = task.consumer("step").grant(900);
    assert_eq!((grant.is_ok(), task.held()), (true, 1000));
}
