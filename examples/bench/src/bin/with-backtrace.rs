//! The workloads under the plainest tracker: `backtrace::trace`, and a count per stack in a
//! `DashMap`. Its counts are the reference for ours.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::HashSet;
use std::hint::black_box;
use std::sync::LazyLock;

use dashmap::DashMap;
use serde_json::json;

static COUNTS: LazyLock<DashMap<Vec<usize>, u64>> = LazyLock::new(DashMap::new);
thread_local!(static BUSY: Cell<bool> = const { Cell::new(false) });

struct Tracker;

#[global_allocator]
static ALLOC: Tracker = Tracker;

// SAFETY: every request goes to `System` unchanged.
unsafe impl GlobalAlloc for Tracker {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record();
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record();
        // SAFETY: the caller's promises are passed on.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline(never)]
fn record() {
    if !retry_coverage_bench::in_pass() || BUSY.replace(true) {
        return;
    }
    let mut stack = Vec::with_capacity(64);
    backtrace::trace(|frame| {
        stack.push(frame.ip() as usize);
        true
    });
    *COUNTS.entry(stack).or_default() += 1;
    BUSY.set(false);
}

fn main() -> anyhow::Result<()> {
    retry_coverage_bench::run()?;
    let (mut allocations, mut addresses) = (0, HashSet::<usize>::new());
    for entry in COUNTS.iter() {
        allocations += entry.value();
        addresses.extend(entry.key());
    }
    for &address in &addresses {
        backtrace::resolve(address as *mut _, |symbol| {
            black_box(symbol.name().map(|name| name.to_string()));
        });
    }
    let (stacks, addresses) = (COUNTS.len(), addresses.len());
    println!("{}", json!({ "allocations": allocations, "stacks": stacks, "addresses": addresses }));
    Ok(())
}
