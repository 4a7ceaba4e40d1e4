//! Whole aggregations in this process, where allocations can be made to fail.

use std::io::{Seek, Write};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use retry_coverage::inject::fail_each_allocation;
use retry_coverage::pool::{HostPages, PageAllocator, Pool};
use retry_coverage::{Kind, OutOfMemory, assert_no_uncovered_above, ignore};

use crate::job::{Bytes, LEAST_MEMORY, aggregate};

/// Lines of which many repeat, with spaces, digits, NUL and invalid UTF-8, and no last newline.
fn input(seed: u64, bytes: usize, longest: usize) -> Vec<u8> {
    ignore(|| {
        let (mut random, mut text) = (fastrand::Rng::with_seed(seed), Vec::new());
        while text.len() < bytes {
            let mut key =
                fastrand::Rng::with_seed(random.u64(..bytes as u64 / 8) >> random.u32(..4));
            text.push(b'\n');
            text.extend((0..key.usize(..=longest)).map(|_| b" 7\0\ta\xff"[key.usize(..6)]));
        }
        text
    })
}

fn sort_uniq(input: &[u8]) -> Vec<u8> {
    ignore(|| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input).and_then(|()| file.rewind()).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", "sort | uniq -c"]).env("LC_ALL", "C").stdin(file).output().unwrap().stdout
    })
}

/// Returns the number of spills.
fn assert_counts(pool: &Pool<impl Bytes>, input: &[u8], expected: &[u8]) -> usize {
    let mut output = ignore(|| Vec::with_capacity(expected.len()));
    let spills = aggregate(pool, input, &mut output).unwrap();
    assert!(output == expected, "the output has other bytes");
    assert_eq!(pool.used(), 0);
    spills
}

#[test]
fn twenty_times_the_memory_is_counted_as_sort_and_uniq_do_in_few_spills() {
    for seed in 0..8 {
        let limit = fastrand::Rng::with_seed(seed).usize(LEAST_MEMORY..4 * LEAST_MEMORY);
        let input = input(seed, 20 * limit, (limit / 32) >> (seed % 4));
        let spills = assert_counts(&Pool::new(limit), &input, &sort_uniq(&input));
        assert!((2..100).contains(&spills), "seed {seed}: {spills}");
    }
    assert_counts(&Pool::new(LEAST_MEMORY), b"", b"");
}

/// After the first few, it makes only pages that are too small to be of use, until the merge.
struct Fragmented(AtomicUsize);

impl PageAllocator for Fragmented {
    const KIND: Kind = Kind::Host;
    const IS_RECORDED: bool = true;
    type Block = Box<[u8]>;

    fn allocate(&self, bytes: usize) -> Result<Box<[u8]>, OutOfMemory> {
        match (self.0.fetch_add(1, Relaxed), bytes) {
            (3.., 21..10_000) => Err(OutOfMemory::new(Kind::Host, bytes)),
            _ => HostPages.allocate(bytes),
        }
    }

    fn address(block: &Box<[u8]>) -> usize {
        HostPages::address(block)
    }
}

#[test]
fn last_resort_pages_are_refused_and_still_no_record_gets_a_spill_of_its_own() {
    let input = input(1, 200_000, 20);
    let pool = Pool::with_allocator(64 << 10, Fragmented(AtomicUsize::new(0)));
    // Each spill takes the first page, which has 2 KiB. There are 18,000 records.
    let spills = assert_counts(&pool, &input, &sort_uniq(&input));
    assert!((50..=100).contains(&spills), "{spills}");
}

#[test]
fn no_failed_allocation_changes_the_output_and_only_small_things_are_uncovered() {
    let input = input(2, 2 * LEAST_MEMORY, 200);
    let expected = sort_uniq(&input);
    let count = || _ = assert_counts(&Pool::new(LEAST_MEMORY), &input, &expected);
    let failures = fail_each_allocation(count);
    assert!(failures > 50, "{failures}");
    assert_no_uncovered_above(1024, count);
}

#[test]
fn a_line_that_is_too_long_is_an_error() {
    let error = aggregate(&Pool::new(LEAST_MEMORY), &[b'x'; 300][..], Vec::new()).unwrap_err();
    assert!(error.to_string().contains("raise --memory"), "{error}");
}
