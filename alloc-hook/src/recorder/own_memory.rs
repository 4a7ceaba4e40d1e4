//! Where the recorder's own memory comes from: `System`, and a spare supply when that fails.
//!
//! A failed `Vec::push` aborts the process, and the program under test may be one that runs out
//! of memory on purpose and recovers. So small requests are met from the spare supply while
//! recording stops, and the recorder's large tables grow fallibly.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{mode, os, trouble};
use crate::data::journal::Loss;

const SPARE_BYTES: usize = 2 << 20;
const LARGEST_SPARE: usize = 64 << 10;

#[repr(align(64))]
struct Spare(UnsafeCell<[u8; SPARE_BYTES]>);

// SAFETY: each range of it is handed out once, by an atomic addition.
unsafe impl Sync for Spare {}

/// Untouched, and so not resident, until it is needed.
static SPARE: Spare = Spare(UnsafeCell::new([0; SPARE_BYTES]));
static SPARE_USED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static EXPENDABLE: Cell<bool> = const { Cell::new(false) };
}

/// Makes running out of memory end the calling thread instead of the process. For the thread
/// that resolves symbols at exit, which shares nothing, and whose libraries allocate infallibly.
pub(super) fn make_thread_expendable() {
    EXPENDABLE.set(true);
}

pub(super) struct OwnMemory;

#[cold]
fn spare(layout: Layout) -> *mut u8 {
    if EXPENDABLE.get() {
        os::vanish();
    }
    if layout.size() > LARGEST_SPARE || layout.align() > align_of::<Spare>() {
        return ptr::null_mut();
    }
    let size = layout.size().next_multiple_of(align_of::<Spare>());
    let end = SPARE_USED.fetch_add(size, Relaxed) + size;
    // The first half lets the stack that ran out of memory be recorded. The rest is for stopping.
    if end > SPARE_BYTES / 2 && mode::stop() {
        trouble::mark(Loss::OutOfMemory);
    }
    if end > SPARE_BYTES {
        ptr::null_mut()
    } else {
        SPARE.0.get().cast::<u8>().wrapping_add(end - size)
    }
}

// SAFETY: a block is `System`'s or a range of the spare supply, and its address says which.
unsafe impl GlobalAlloc for OwnMemory {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is the caller's.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() { spare(layout) } else { block }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is the caller's.
        let block = unsafe { System.alloc_zeroed(layout) };
        if block.is_null() { spare(layout) } else { block }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub(SPARE.0.get().addr()) >= SPARE_BYTES {
            // SAFETY: a block outside the spare supply came from `System`.
            unsafe { System.dealloc(block, layout) }
        }
    }
}
