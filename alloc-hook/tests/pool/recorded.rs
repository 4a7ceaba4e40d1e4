//! What retry and the pool put in the CSV, and what they do not allocate.

use std::hint::black_box;
use std::time::Duration;

use retry_coverage::pool::Pool;
use retry_coverage::{OutOfMemory, Retry, label, with_retry, with_split};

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
