//! The sorter at the moments when a request spills it.

use retry_coverage::ignore;
use retry_coverage::inject::fail_each_allocation;
use retry_coverage::pool::{Grant, Pool};

use super::*;

const LIMIT: usize = 8192;
const PAGE: usize = 1024;
const ARRAY: usize = SMALLEST_ARRAY * size_of::<Pointer>();

struct Rig {
    task: Task,
    sorter: Sorter,
}

impl Rig {
    /// A sorter with this many lines of one byte.
    fn holding(lines: usize) -> Self {
        ignore(|| {
            let task = Pool::new(LIMIT).task();
            let sorter = Sorter::new(&task, LIMIT, PAGE).unwrap();
            (0..lines).for_each(|_| sorter.insert(b"a").unwrap());
            Self { task, sorter }
        })
    }

    fn insert(&self, line: &[u8]) {
        self.task.retry().run(&mut (), |()| self.sorter.insert(line)).unwrap();
    }

    fn insert_in_one_attempt(&self, line: &[u8]) {
        retry_coverage::scope(|| self.sorter.insert(line)).unwrap();
    }

    fn take(&self, bytes: usize) -> Grant {
        self.task.consumer("other").grant(bytes).unwrap()
    }

    fn leave_free(&self, bytes: usize) -> Grant {
        self.take(LIMIT - self.task.held() - bytes)
    }

    /// Runs on disk, lines in memory, and the capacity of the array.
    fn shape(&self) -> (usize, usize, usize) {
        let State { memory: Memory { pointers, .. }, runs, .. } = &*lock(&self.sorter.state);
        (runs.count(), pointers.items.len(), pointers.items.capacity())
    }
}

#[test]
fn a_spill_frees_the_array_and_the_next_insert_makes_another() {
    let rig = Rig::holding(SMALLEST_ARRAY + 1);
    drop(rig.take(LIMIT - PAGE));
    assert_eq!(rig.shape(), (1, 0, 0));
    rig.insert(b"b");
    assert_eq!(rig.shape(), (1, 1, SMALLEST_ARRAY));
}

#[test]
fn a_spill_gives_the_pool_the_array_as_well_as_the_pages() {
    let rig = Rig::holding(1);
    assert_eq!(rig.sorter.consumer.held(), ARRAY + PAGE);
    let _rest = rig.leave_free(0);
    assert_eq!(rig.take(ARRAY + PAGE).bytes(), ARRAY + PAGE);
    assert_eq!(rig.sorter.consumer.held(), 0);
}

#[test]
fn the_array_is_checked_again_after_a_page_request_that_spilled() {
    let rig = Rig::holding(1);
    let _rest = rig.leave_free(0);
    rig.insert_in_one_attempt(&[b'b'; PAGE]);
    assert_eq!(rig.shape(), (1, 1, SMALLEST_ARRAY));
}

#[test]
fn growth_that_spilled_is_kept() {
    let rig = Rig::holding(SMALLEST_ARRAY);
    let _rest = rig.leave_free(ARRAY);
    rig.insert_in_one_attempt(b"b");
    assert_eq!(rig.shape(), (1, 1, 2 * SMALLEST_ARRAY));
}

#[test]
fn growth_gives_way_to_the_smallest_array_if_no_page_then_fits() {
    let rig = Rig::holding(SMALLEST_ARRAY);
    let _rest = rig.leave_free(0);
    rig.insert_in_one_attempt(&[b'b'; PAGE]);
    assert_eq!(rig.shape(), (1, 1, SMALLEST_ARRAY));
}

#[test]
fn growth_that_cannot_be_met_is_retried_with_the_smallest_array() {
    let rig = Rig::holding(2 * SMALLEST_ARRAY);
    let _rest = rig.leave_free(0);
    rig.insert(b"b");
    assert_eq!(rig.shape(), (1, 1, SMALLEST_ARRAY));
}

#[test]
fn a_last_resort_page_is_refused_for_the_disk() {
    let mut went_to_disk = false;
    fail_each_allocation(|| {
        let task = Pool::new(LIMIT).task();
        let rig = Rig { sorter: Sorter::new(&task, LIMIT, PAGE).unwrap(), task };
        let page = with_retry(|| rig.sorter.page_or_disk(b"a")).unwrap();
        assert_eq!(rig.shape(), (page.is_none().into(), 0, 0));
        went_to_disk |= page.is_none();
    });
    assert!(went_to_disk);
}

#[test]
fn an_empty_sorter_iterates_and_closes() {
    for spilled_lines in [0, 1] {
        let rig = Rig::holding(spilled_lines);
        drop(rig.take(LIMIT - PAGE));
        let seen = rig.sorter.close(|memory, runs, _| (memory.sorted().count(), runs.count()));
        assert_eq!(seen, (0, spilled_lines));
        assert!(rig.task.close(std::time::Duration::ZERO).leaked.is_empty());
    }
}
