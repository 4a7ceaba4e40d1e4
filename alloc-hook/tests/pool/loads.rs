//! A background load against the end of its task and pool, forced at each step.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use retry_coverage::Cause;

use crate::fixtures::{FOREVER, bounded, cause, device_pool, patient_pool};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    BeforeCheck,
    AfterCheck,
    InAllocator,
    HoldingPage,
    AfterFree,
}

/// Stops a load at `stop`, while its task is closed and the pool dropped. Returns the bytes that
/// leaked then, and the load's outcome unless it saw that it was cancelled.
fn race(stop: Step) -> (usize, Option<Result<usize, Cause>>) {
    let barrier = Arc::new(Barrier::new(2));
    let meeting = barrier.clone();
    let reach = move |step| {
        if step == stop {
            meeting.wait();
            meeting.wait();
        }
    };
    let in_allocator = reach.clone();
    let (pool, log) = device_pool(100, move |_, _| {
        in_allocator(Step::InAllocator);
        true
    });
    let task = pool.task();
    let load = task.load("prefetch");
    let thread = thread::spawn(move || {
        reach(Step::BeforeCheck);
        let outcome = (!load.is_cancelled()).then(|| {
            reach(Step::AfterCheck);
            let page = load.page(60).map_err(|error| error.cause())?;
            reach(Step::HoldingPage);
            Ok(page.size())
        });
        reach(Step::AfterFree);
        assert_eq!(load.held(), 0);
        outcome
    });
    barrier.wait();
    let closed = task.close(Duration::from_millis(1));
    drop((task, pool));
    barrier.wait();
    let outcome = thread.join().unwrap();
    assert_eq!((closed.running_loads, log.live_blocks()), (1, 0));
    assert_eq!(Arc::strong_count(&barrier), 1, "the allocator has gone too");
    (closed.leaked.iter().map(|leak| leak.bytes).sum(), outcome)
}

#[test]
fn a_late_load_is_refused_or_freed_at_every_step() {
    bounded(|| {
        assert_eq!(race(Step::BeforeCheck), (0, None));
        assert_eq!(race(Step::AfterCheck), (0, Some(Err(Cause::Closed))));
        assert_eq!(race(Step::InAllocator), (60, Some(Err(Cause::Closed))));
        assert_eq!(race(Step::HoldingPage), (60, Some(Ok(60))));
        assert_eq!(race(Step::AfterFree), (0, Some(Ok(60))));
    });
}

#[test]
fn closing_ends_a_loads_wait_for_memory_and_waits_for_the_load() {
    bounded(|| {
        let pool = patient_pool(100);
        let (other, task) = (pool.task(), pool.task());
        let _held = other.consumer("other").grant(80).unwrap();
        let load = task.load("prefetch");
        let page = load.page(10).unwrap();
        let thread = thread::spawn(move || cause(load.page(50).map(|_| page)));
        crate::fixtures::let_others_block();
        let closed = task.close(FOREVER);
        assert_eq!((closed.running_loads, closed.leaked.len()), (0, 0));
        assert_eq!(thread.join().unwrap(), Cause::Closed);
    });
}

#[test]
fn leaks_are_listed_by_consumer_and_site_and_stay_usable() {
    let pool = patient_pool(100);
    let (task, other) = (pool.task(), pool.task());
    let _not_ours = other.consumer("other").grant(1).unwrap();
    let (mut page, line) = (task.consumer("reader").page(30).unwrap(), line!());
    let [leak] = &task.close(Duration::ZERO).leaked[..] else { panic!("not one leak") };
    assert_eq!((&*leak.consumer, leak.bytes), ("reader", 30));
    assert_eq!((leak.site.file(), leak.site.line()), (file!(), line));
    drop((task, pool));
    page.fill(1);
    assert_eq!(**page, [1; 30]);
}

#[test]
fn one_load_is_cancelled_and_waited_for_while_its_task_carries_on() {
    bounded(|| {
        let pool = patient_pool(100);
        let (other, task) = (pool.task(), pool.task());
        let _held = other.consumer("other").grant(80).unwrap();
        let (load, kept) = (task.load("prefetch"), task.load("kept"));
        let control = load.control();
        let thread = thread::spawn(move || (cause(load.page(50)), load.is_cancelled()));
        assert!(!control.wait(Duration::from_millis(30)));
        control.cancel();
        assert!(control.wait(FOREVER));
        assert_eq!(thread.join().unwrap(), (Cause::Closed, true));
        assert!(!kept.is_cancelled() && kept.page(10).is_ok());
    });
}
