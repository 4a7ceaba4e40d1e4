//! What retry and the pool put in the CSV, and what they do not allocate.

use std::hint::black_box;
use std::time::Duration;

use retry_coverage::pool::Pool;
use retry_coverage::{
    Kind, OutOfMemory, Retry, label, record_release_in, record_reserve_in, set_reserved,
    with_retry, with_split,
};

use crate::fixtures::device_pool;
use crate::support::{allocate_once, workload};

#[test]
fn grants_show_as_reserved_and_device_pages_as_allocations() {
    let run = workload(|| {
        let host = Pool::new(1 << 20).task();
        let device = device_pool(1000, |_, bytes| bytes < 500).0.task();
        let (join, kernel) = (host.consumer("join"), device.consumer("kernel"));
        for _ in 0..2 {
            label("q1", || {
                let _held = (join.grant(3000).unwrap(), join.page(2000).unwrap());
                with_retry(|| kernel.page_within(100..=600)).unwrap();
            });
        }
    })
    .run();
    let rows = run.rows().label("q1");
    assert_eq!(rows.status("usage").kind("HOST").only().reserved_bytes, Some(5000));
    let usage = rows.status("usage").kind("DEVICE").only();
    assert_eq!((usage.peak_bytes, usage.reserved_bytes), (Some(400), Some(600)));
    assert_eq!(rows.status("covered").kind("DEVICE").totals(), (2, 800));
    assert_eq!(rows.status("uncovered").kind("HOST").totals(), (2, 4000));
    assert_eq!((run.rows().status("leaked").totals(), run.warnings()), ((0, 0), vec![]));
}

#[test]
fn what_is_held_at_the_first_close_is_a_leaked_row() {
    let run = workload(|| {
        let task = Pool::new(1000).task();
        let (_page, line) = (task.load("prefetch").page(300).unwrap(), line!());
        println!("recorded.rs:{line})");
        task.close(Duration::ZERO);
        task.close(Duration::ZERO);
    })
    .run();
    let row = run.rows().status("leaked").only();
    assert_eq!((&*row.kind, row.count, row.bytes), ("HOST", 1, Some(300)));
    assert!(row.call_stack.contains("prefetch"), "{row:?}");
    assert!(row.call_stack.ends_with(run.stdout.lines().last().unwrap()), "{row:?}");
}

#[test]
fn a_step_that_succeeds_at_once_and_a_refusal_allocate_nothing() {
    let run = workload(|| {
        let task = Pool::new(10).task();
        let consumer = task.consumer("join");
        let _held = consumer.grant(10).unwrap();
        let step = || black_box(Ok::<_, OutOfMemory>(1));
        label("rows", || {
            for _ in 0..1000 {
                with_retry(step).unwrap();
                Retry::new().run(&mut (), |()| step()).unwrap();
                with_split(0..2, |_| step()).for_each(|piece| assert_eq!(piece.unwrap(), 1));
            }
            task.retry().run(&mut (), |()| consumer.grant(5)).unwrap_err();
            allocate_once(77);
        });
    })
    .run();
    let rows = run.rows().label("rows");
    assert_eq!(rows.status("covered").totals(), (0, 0));
    assert_eq!(rows.status("uncovered").totals(), (1, 77));
}

#[test]
fn each_kind_has_its_own_reservations() {
    let run = workload(|| {
        record_reserve_in(Kind::Device, "join", 700);
        record_reserve_in(Kind::Host, "join", 300);
        record_release_in(Kind::Device, "join", 700);
        record_reserve_in(Kind::Device, "join", 500);
    })
    .run();
    let reserved = |kind| run.rows().status("usage").kind(kind).only().reserved_bytes;
    assert_eq!((reserved("HOST"), reserved("DEVICE")), (Some(300), Some(700)));
    assert_eq!(run.rows().status("warning").len(), 0);
}

#[test]
fn a_level_replaces_what_a_consumer_had_reserved() {
    let run = workload(|| {
        record_reserve_in(Kind::Host, "other", 50);
        [300, 900, 200].into_iter().for_each(|level| set_reserved("writer", level));
        record_release_in(Kind::Host, "writer", 200);
        set_reserved("writer", 0);
        label("after", || set_reserved("writer", 600));
    })
    .run();
    let reserved = |label| run.rows().status("usage").label(label).only().reserved_bytes;
    assert_eq!((reserved(""), reserved("after")), (Some(950), Some(600)));
    assert_eq!(run.rows().status("warning").len(), 0);
}

#[test]
fn a_task_that_is_dropped_reports_what_it_holds_once() {
    let run = workload(|| {
        let (dropped, closed) = (Pool::new(1000).task(), Pool::new(1000).task());
        let _held = (dropped.consumer("dropped").grant(300), closed.consumer("closed").grant(20));
        closed.close(Duration::ZERO);
        drop((dropped, closed));
    })
    .run();
    assert_eq!(run.rows().status("leaked").totals(), (2, 320));
}

#[test]
fn ending_a_task_its_consumers_and_their_grants_allocates_nothing() {
    let run = workload(|| {
        let task = Pool::new(10).task();
        let (consumer, load) = (task.spilling_consumer("sorter", |_, _| Ok(())), task.load("scan"));
        let grant = consumer.grant(5).unwrap();
        label("end", || drop((consumer, load, grant, task)));
        label("end", || allocate_once(77));
    })
    .run();
    assert_eq!(run.rows().label("end").status("uncovered").totals(), (1, 77));
}
