//! Where the recorder's own memory comes from: one source, and a spare supply when that fails.
//!
//! A failed `Vec::push` aborts the process, and the program under test may be one that runs out
//! of memory on purpose and recovers. So small requests are met from the spare supply while
//! recording stops, and the recorder's large tables grow fallibly.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, UnsafeCell};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{health, mode};
use crate::format::journal::Loss;
use crate::recorder::sys;

/// The only place that names it. It must never lead back into the recorder.
#[cfg(not(retry_coverage_preload))]
const SOURCE: std::alloc::System = std::alloc::System;
#[cfg(retry_coverage_preload)]
const SOURCE: sys::glibc::Heap = sys::glibc::Heap;

const SPARE_BYTES: usize = 2 << 20;
const LARGEST_SPARE: usize = 64 << 10;

#[repr(C, align(64))]
struct Spare {
    bytes: UnsafeCell<[u8; SPARE_BYTES]>,
    used: AtomicUsize,
}

// SAFETY: each range of it is handed out once, by an atomic addition.
unsafe impl Sync for Spare {}

/// Untouched, and so not resident, until it is needed. It takes no lock, and is never refilled.
static SPARE: Spare = Spare { bytes: UnsafeCell::new([0; SPARE_BYTES]), used: AtomicUsize::new(0) };

thread_local! {
    static AVOIDS_MALLOC: Cell<bool> = const { Cell::new(false) };
}

/// Has the calling thread use only the spare supply, and free nothing.
pub fn avoid_malloc(avoids: bool) {
    AVOIDS_MALLOC.set(avoids);
}

pub fn avoids_malloc() -> bool {
    AVOIDS_MALLOC.get()
}

pub struct OwnMemory;

#[cfg(retry_coverage_preload)]
#[global_allocator]
static IN_PRELOAD_LIBRARY: OwnMemory = OwnMemory;

/// Whether a block is from the spare supply, and so unknown to `malloc`.
#[inline(always)]
pub fn is_spare(block: *mut u8) -> bool {
    block.addr().wrapping_sub(SPARE.bytes.get().addr()) < SPARE_BYTES
}

#[cold]
fn spare(layout: Layout) -> *mut u8 {
    // Symbols are resolved at exit by libraries that allocate infallibly.
    sys::worker::give_up_if_worker();
    if layout.size() > LARGEST_SPARE || layout.align() > align_of::<Spare>() {
        return ptr::null_mut();
    }
    let size = layout.size().next_multiple_of(align_of::<Spare>());
    let end = SPARE.used.fetch_add(size, Relaxed) + size;
    // The first half lets the stack that ran out of memory be recorded. The rest is for stopping.
    if end > SPARE_BYTES / 2 && mode::stop() {
        health::mark(Loss::OutOfMemory);
    }
    if end > SPARE_BYTES {
        ptr::null_mut()
    } else {
        SPARE.bytes.get().cast::<u8>().wrapping_add(end - size)
    }
}

// SAFETY: a block is `SOURCE`'s or a range of the spare supply, and its address says which.
unsafe impl GlobalAlloc for OwnMemory {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if AVOIDS_MALLOC.get() {
            return spare(layout);
        }
        // SAFETY: the layout is the caller's.
        let block = unsafe { SOURCE.alloc(layout) };
        if block.is_null() { spare(layout) } else { block }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if AVOIDS_MALLOC.get() {
            return spare(layout);
        }
        // SAFETY: the layout is the caller's.
        let block = unsafe { SOURCE.alloc_zeroed(layout) };
        if block.is_null() { spare(layout) } else { block }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_spare(block) && !AVOIDS_MALLOC.get() {
            // SAFETY: a block outside the spare supply came from `SOURCE`.
            unsafe { SOURCE.dealloc(block, layout) }
        }
    }
}
