//! The global allocator of a program that the preload library records.
//!
//! The library sees every request that goes to `malloc`, so those only pass through. It is told of
//! the requests to any other allocator. In a dev build this code is not optimised and the library
//! is, so each path here makes as few calls as it can.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::preloaded::Calls;
use crate::recorder::accounting::ownership::{Trailer, trailer};
use crate::recorder::accounting::thread::tell_name;
use crate::recorder::runtime::mode::{self, Forwarding};

/// Written before the mode is decided, by threads that all find the same.
static LIBRARY: AtomicPtr<Calls> = AtomicPtr::new(ptr::null_mut());

/// Decides the mode. True for the one call that did.
pub fn decide(library: &'static Calls) -> bool {
    LIBRARY.store(ptr::from_ref(library).cast_mut(), Relaxed);
    mode::decide_to_forward(match () {
        () if (library.may_refuse)() => Forwarding::AskingFirst,
        () if (library.counts)(libc::malloc as *const c_void) => Forwarding::BesideMalloc,
        () => Forwarding::Everything,
    })
}

/// Tells the library the calling thread's name, which is that of its test.
pub fn introduce_thread() {
    // SAFETY: it is null, or the library's constant.
    if let Some(library) = unsafe { LIBRARY.load(Relaxed).as_ref() } {
        (library.meet_thread)(tell_name);
    }
}

/// # Safety
/// As for `GlobalAlloc::alloc`. The mode only forwards.
#[inline(always)]
pub unsafe fn to_malloc(layout: Layout, inner: &dyn GlobalAlloc, is_zeroed: bool) -> *mut u8 {
    // SAFETY: the caller's promise. In this mode, `LIBRARY` is the library's constant.
    unsafe {
        ((*LIBRARY.load(Relaxed)).meet_thread)(tell_name);
        if is_zeroed { inner.alloc_zeroed(layout) } else { inner.alloc(layout) }
    }
}

/// # Safety
/// As for [`to_malloc`], and the layout has room for padding.
#[inline(always)]
pub unsafe fn to_other(layout: Layout, inner: &dyn GlobalAlloc, is_zeroed: bool) -> *mut u8 {
    // SAFETY: the caller's promise. In this mode, `LIBRARY` is the library's constant.
    unsafe {
        let library = &*LIBRARY.load(Relaxed);
        let (size, padded) = (layout.size(), trailer::padded_again(layout));
        let was_muted = (library.mute)(tell_name);
        let block = if is_zeroed { inner.alloc_zeroed(padded) } else { inner.alloc(padded) };
        let is_granted = !block.is_null();
        let trailer = Trailer((library.unmute)(was_muted, size, size, is_granted));
        if is_granted {
            trailer.write(block, size);
        }
        block
    }
}
