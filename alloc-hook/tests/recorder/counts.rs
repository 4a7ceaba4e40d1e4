//! Known workloads give exact counts and bytes.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use retry_coverage::{Kind, label, record_alloc, record_free, scope};

use crate::support::{allocate_once, workload};

#[test]
fn eight_threads_on_one_site_make_one_exact_row() {
    let run = workload(|| {
        let barrier = Barrier::new(8);
        thread::scope(|threads| {
            for index in 0..8 {
                let barrier = &barrier;
                threads.spawn(move || {
                    barrier.wait();
                    (0..black_box(500)).for_each(|_| allocate_once(100 + index));
                });
            }
        });
    })
    .run();
    let rows = run.rows().status("uncovered").through("allocate_once");
    assert_eq!(rows.totals(), (4000, 500 * (100..108).sum::<u64>()));
    assert_eq!((rows.only().kind.as_str(), rows.only().max_bytes), ("HOST", Some(107)));
    assert_eq!(run.stderr, "");
}

#[test]
fn a_device_site_is_exact_and_apart_from_the_host() {
    #[inline(never)]
    fn upload(address: usize, bytes: usize) {
        record_alloc(Kind::Device, address, bytes);
        record_free(Kind::Device, address);
    }
    let run = workload(|| {
        (1..=3).for_each(|index| upload(index << 12, index << 30));
        scope(|| upload(1 << 12, 512));
    })
    .run();
    let device = run.rows().kind("DEVICE");
    let uncovered = device.status("uncovered");
    assert_eq!(uncovered.totals(), (3, 6 << 30));
    assert_eq!(uncovered.iter().filter_map(|row| row.max_bytes).max(), Some(3 << 30));
    assert!(uncovered[0].frames()[0].contains("::upload ("), "{uncovered:#?}");
    assert_eq!(device.status("covered").totals(), (1, 512));
    assert_eq!(device.status("leaked").totals(), (0, 0));
    assert_eq!(run.rows().kind("HOST").through("::upload").totals(), (0, 0));
}

#[test]
fn a_labelled_device_block_that_is_never_freed_is_leaked() {
    let run = workload(|| {
        label("q1", || record_alloc(Kind::Device, 0x1000, 300));
        label("q1", || record_alloc(Kind::Device, 0x2000, 50));
        thread::spawn(|| record_free(Kind::Device, 0x2000)).join().unwrap();
    })
    .run();
    assert_eq!(run.rows().kind("DEVICE").status("leaked").totals(), (1, 300));
}

#[test]
fn a_realloc_counts_once_with_its_growth_and_its_new_size() {
    #[inline(never)]
    fn grow(block: &mut Vec<u8>) {
        black_box(block).reserve_exact(1000 - 3);
    }
    #[inline(never)]
    fn trim(block: &mut Vec<u8>) {
        black_box(block).shrink_to(10);
    }
    let run = workload(|| {
        let mut block = Vec::with_capacity(100);
        block.extend(b"abc");
        grow(&mut block);
        trim(&mut block);
        assert_eq!(black_box(block), b"abc");
    })
    .run();
    let sizes = |function| {
        let row = run.rows().status("uncovered").through(function).only();
        (row.count, row.bytes, row.max_bytes)
    };
    assert_eq!(sizes("new_size::grow"), (1, Some(900), Some(1000)));
    assert_eq!(sizes("new_size::trim"), (1, Some(0), Some(10)));
}

#[test]
fn a_zeroed_block_is_counted_and_zeroed() {
    #[inline(never)]
    fn zeros() -> Vec<u8> {
        black_box(vec![0; 4096])
    }
    let rows = workload(|| assert_eq!(zeros(), [0; 4096])).run().rows();
    assert_eq!(rows.status("uncovered").through("::zeros").totals(), (1, 4096));
}
