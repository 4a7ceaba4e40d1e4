//! Whole sorts in this process, where allocations can be made to fail.

#[path = "../../../tests/sorting/mod.rs"]
mod sorting;

use std::io::{self, Cursor, Read};
use std::sync::mpsc;
use std::time::Duration;

use retry_coverage::inject::{fail_each_allocation, force_retries};
use retry_coverage::pool::Pool;
use retry_coverage::{assert_no_uncovered_above, ignore};

use crate::fault::Fault;
use crate::job::{LEAST_MEMORY, sort};
use sorting::{random_lines, sorted};

fn assert_sorts(limit: usize, input: &[u8]) {
    let (copy, mut file) = ignore(|| (input.to_vec(), tempfile::tempfile().unwrap()));
    let (pool, mut output) = (Pool::new(limit), Vec::new());
    sort(&pool, Cursor::new(copy), &file).unwrap();
    ignore(|| file.read_to_end(&mut output)).unwrap();
    assert!(output == sorted(input), "the output has other bytes");
    assert_eq!(pool.used(), 0);
}

#[test]
fn any_lines_up_to_a_quarter_of_the_limit_are_sorted() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let limit = random.usize(LEAST_MEMORY..8 * LEAST_MEMORY);
        let longest = (limit / 4) >> (seed % 15);
        let input = random_lines(seed, random.usize(1..4 * limit / (longest + 24)), longest);
        assert_sorts(limit, &input[..input.len() - random.usize(..2)]);
    }
}

#[test]
fn no_failed_allocation_changes_the_output() {
    // Pages of short lines, and lines of which the merge can read only a few at once.
    let parts = [random_lines(1, 100, 20), random_lines(2, 24, 2000)];
    let input = ignore(|| parts.concat());
    let failures = fail_each_allocation(|| assert_sorts(LEAST_MEMORY, &input));
    assert!(failures > 100, "{failures}");
}

#[test]
fn failures_in_a_row_do_not_change_the_output() {
    force_retries(5, || assert_sorts(LEAST_MEMORY, &random_lines(3, 500, 40)));
}

#[test]
fn only_fixed_small_things_are_uncovered() {
    let input = random_lines(4, 8000, 60);
    assert_no_uncovered_above(1024, || assert_sorts(128 << 10, &input));
}

#[test]
fn a_failed_sort_abandons_a_stuck_prefetch_whose_page_is_freed_later() {
    /// Ends when its sender is dropped.
    struct Stuck(mpsc::Receiver<()>);
    impl Read for Stuck {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            let ended = self.0.recv_timeout(Duration::from_secs(30));
            assert_eq!(ended, Err(mpsc::RecvTimeoutError::Disconnected));
            Ok(0)
        }
    }
    ignore(|| {
        // The last of these blocks is the first that does not fit.
        let line = io::repeat(b'x').take(7 * 512);
        let ((unstick, stuck), pool) = (mpsc::channel(), Pool::new(LEAST_MEMORY));
        let outcome = sort(&pool, line.chain(Stuck(stuck)), &tempfile::tempfile().unwrap());
        assert!(matches!(outcome, Err(Fault::Memory(_))), "{outcome:?}");
        drop(unstick);
        let freed = (0..10_000).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            pool.used() == 0
        });
        assert!(freed);
    });
}
