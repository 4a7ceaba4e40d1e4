//! Live bytes: frees on other threads, blocks the recorder never saw, and calls that are wrong.

use std::hint::black_box;
use std::sync::Barrier;
use std::{mem, thread};

use retry_coverage::{
    Kind, ignore, label, live_bytes, record_alloc, record_free, record_release, record_reserve,
};

use crate::support::{Rows, allocate_once, hold, workload};

const MIB: usize = 1 << 20;
/// More than the test harness ever holds.
const HARNESS: usize = MIB / 2;

fn held_at_peak(rows: &Rows) -> usize {
    rows.status("uncovered").iter().map(|row| row.peak_bytes.unwrap() as usize).sum()
}

/// Peak live, peak reserved and the largest gap.
fn usage(rows: &Rows, kind: &str, label: &str) -> [usize; 3] {
    let row = rows.status("usage").kind(kind).label(label).only();
    [row.peak_bytes, row.reserved_bytes, row.gap_bytes].map(|bytes| bytes.unwrap() as usize)
}

#[test]
fn a_free_on_another_thread_comes_off_the_stack_and_label_that_allocated() {
    let run = workload(|| {
        let (gone, _kept) = label("producer", || {
            record_alloc(Kind::Device, 1, 500);
            (hold(4 * MIB), hold(MIB))
        });
        let consume = move || {
            drop(gone);
            record_free(Kind::Device, 1);
            record_alloc(Kind::Device, 2, 600);
            allocate_once(8 * MIB);
            record_free(Kind::Device, 2);
        };
        thread::spawn(|| label("consumer", consume)).join().unwrap();
    })
    .run();
    let rows = run.rows();
    assert_eq!(held_at_peak(&rows.kind("HOST").label("producer")), MIB);
    assert_eq!(held_at_peak(&rows.kind("HOST").label("consumer")), 8 * MIB);
    assert_eq!(held_at_peak(&rows.kind("DEVICE").label("producer")), 0);
    assert_eq!(usage(&rows, "HOST", "producer"), [5 * MIB, 0, 5 * MIB]);
    assert_eq!(usage(&rows, "DEVICE", "")[0], 600);
    assert_eq!(rows.status("leaked").totals(), (0, 0));
}

#[test]
fn the_peak_of_busy_threads_is_within_32_kib_each() {
    const THREADS: usize = 4;
    const EACH: usize = 20_000 * 100;
    let run = workload(|| {
        let all_full = Barrier::new(THREADS);
        let work = || {
            let mut blocks = ignore(|| Vec::with_capacity(EACH / 100));
            label("work", || blocks.extend((0..EACH / 100).map(|_| hold(100))));
            all_full.wait();
        };
        thread::scope(|threads| (0..THREADS).for_each(|_| drop(threads.spawn(work))));
    })
    .run();
    let [peak, ..] = usage(&run.rows(), "HOST", "work");
    assert!(peak.abs_diff(THREADS * EACH) <= THREADS * (32 << 10), "{peak}");
}

#[test]
fn a_block_that_was_not_recorded_frees_nothing_and_counts_once_it_is_resized() {
    let run = workload(|| {
        let (freed, mut grown) = ignore(|| (hold(64 * MIB), hold(MIB)));
        label("query", || {
            drop(freed);
            grown.reserve_exact(3 * MIB);
        });
    })
    .run();
    let rows = run.rows();
    assert_eq!(usage(&rows, "HOST", "query")[0], 3 * MIB);
    assert_eq!(held_at_peak(&rows.label("query")), 3 * MIB);
    assert!((3 * MIB..3 * MIB + HARNESS).contains(&usage(&rows, "HOST", "")[0]));
    assert_eq!(rows.status("leaked").totals(), (0, 0));
}

#[test]
fn half_a_million_live_blocks_are_all_counted() {
    const BLOCKS: usize = 500_000;
    let run = workload(|| {
        let fill = || (0..BLOCKS).for_each(|_| mem::forget(black_box(Box::new(0_u64))));
        label("many", || retry_coverage::scope(fill));
    })
    .run();
    let rows = run.rows();
    assert_eq!(usage(&rows, "HOST", "many")[0], 8 * BLOCKS);
    assert_eq!(rows.status("leaked").totals(), (BLOCKS as u64, 8 * BLOCKS as u64));
}

#[test]
fn live_bytes_follows_host_memory_and_is_zero_while_recording_is_off() {
    let mut workload = workload(|| {
        record_alloc(Kind::Device, 1, 64 * MIB);
        record_alloc(Kind::Host, 1, 2 * MIB);
        let mut block = hold(4 * MIB);
        let first = live_bytes() / MIB;
        block.shrink_to(MIB);
        let second = live_bytes() / MIB;
        drop(block);
        record_free(Kind::Host, 1);
        println!("MiB: {first} {second} {}", live_bytes() / MIB);
    });
    let on = workload.run().stdout;
    assert!(on.contains("MiB: 6 3 0"), "{on}");
    workload.command.env_remove("RETRY_COVERAGE_OUT");
    let off = workload.run().stdout;
    assert!(off.contains("MiB: 0 0 0"), "{off}");
}

#[test]
fn wrong_calls_are_counted_and_wrap_no_number() {
    let run = workload(|| {
        label("query", || {
            record_free(Kind::Device, 7);
            record_alloc(Kind::Device, 1, 100);
            record_alloc(Kind::Device, 1, 300);
            record_free(Kind::Device, 1);
            record_free(Kind::Device, 1);

            record_reserve("join", 1000);
            record_reserve("sort", 50);
            record_release("sort", 51);
            record_release("sort", usize::MAX);
            record_release("nobody", 1);
            allocate_once(5000);
        });
    })
    .run();
    let rows = run.rows();
    let count = |text| rows.status("warning").filter(|row| row.detail.contains(text)).only().count;
    assert_eq!(["record_free", "record_alloc", "record_release"].map(count), [2, 1, 3]);
    assert_eq!(usage(&rows, "DEVICE", "query")[0], 300);
    assert_eq!(usage(&rows, "HOST", "query"), [5000, 1050, 4000]);
}
