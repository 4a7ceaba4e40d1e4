//! `CoverageAlloc::new` records over an allocator of the user's own, which still decides.

#![cfg(target_os = "linux")]

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use retry_coverage::{CoverageAlloc, with_retry};
use support::{allocate_once, workload};

const LARGE: usize = 1 << 20;

/// Refuses the next `refusals` large requests.
struct Refusing {
    refusals: AtomicUsize,
}

// SAFETY: every block comes from `System` and goes back to it. Null is a valid answer.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let refuse = || self.refusals.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok();
        if layout.size() >= LARGE && refuse() {
            return ptr::null_mut();
        }
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOC: CoverageAlloc<Refusing> =
    CoverageAlloc::new(Refusing { refusals: AtomicUsize::new(0) });

#[inline(never)]
fn try_large() -> Result<Vec<u8>, std::collections::TryReserveError> {
    let mut block = Vec::new();
    block.try_reserve_exact(LARGE)?;
    Ok(black_box(block))
}

#[test]
fn counts_are_exact() {
    let rows = workload(|| (0..10).for_each(|_| allocate_once(100))).run().rows();
    assert_eq!(rows.status("uncovered").through("allocate_once").totals(), (10, 1000));
}

#[test]
fn a_refused_request_is_retried_and_its_bytes_count_once() {
    let run = workload(|| {
        ALLOC.inner().refusals.store(2, Relaxed);
        with_retry(try_large).unwrap();
    })
    .run();
    assert_eq!(run.rows().status("covered").totals(), (3, LARGE as u64));
}

#[test]
fn a_refused_request_outside_a_scope_is_uncovered() {
    let run = workload(|| {
        ALLOC.inner().refusals.store(1, Relaxed);
        try_large().unwrap_err();
    })
    .run();
    assert_eq!(run.rows().status("uncovered").through("try_large").totals(), (1, LARGE as u64));
}
