//! Bringing the thread's state into line with the entries on its stack.
//!
//! Code is inside the innermost entry that its stack passes through, unless a runtime has started
//! a [job](super::jobs) on the way there.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::ambient::Ambient;
use crate::preloaded::IS_LIBRARY;
use crate::recorder::runtime::guard;
use crate::recorder::sys::peek::peek;
use crate::recorder::sys::thread;

/// Whether any thread's state was ever found stale. It takes no lock.
static HAS_STRAYED: AtomicBool = AtomicBool::new(false);

// Constants without destructors, so they work in every thread-local's `Drop`.
thread_local! {
    /// The latest entry from C. A macro makes those, so no frame points at them.
    static UNMARKED: Cell<Option<Unmarked>> = const { Cell::new(None) };
    /// The lowest and the highest address of the thread's own stack.
    static OWN_STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// An entry from C. Its memory starts with `number` until it is left or overwritten.
#[derive(Clone, Copy)]
pub struct Unmarked {
    pub state: Ambient,
    /// It counts the thread's entries from C.
    pub number: u32,
    /// How far above the entry the boundary of its own stack lies. A coroutine's stack may be an
    /// array inside another stack, whose boundary is further up. The first [`adopt`] finds it.
    pub height: u32,
}

impl Unmarked {
    pub const UNKNOWN_HEIGHT: u32 = 0;
}

/// The two unwinders differ by a word in where they say that a frame is.
const SLACK: usize = 16;

/// Where the running code's own part of the stack ends, with the stack pointer there.
#[derive(Clone, Copy)]
pub enum Boundary {
    /// The frame of [`marker`](crate::ambient::marker).
    Marker(usize),
    Job(usize),
    /// The last frame that could be unwound.
    End(usize),
    /// The stack is too deep to tell.
    Cut,
}

#[cfg(retry_coverage_preload)]
pub fn replace_unmarked(entry: Option<Unmarked>) -> Option<Unmarked> {
    UNMARKED.replace(entry)
}

#[cfg(retry_coverage_preload)]
pub fn unmarked() -> Option<Unmarked> {
    UNMARKED.get()
}

#[inline(always)]
pub fn has_unmarked() -> bool {
    IS_LIBRARY && UNMARKED.get().is_some()
}

/// False if the running code is sure to be inside no entry, with no need to unwind.
#[inline]
pub fn may_be_stale() -> bool {
    Ambient::has_open_entries() || HAS_STRAYED.load(Relaxed)
}

/// Never call it from an allocation: libc allocates under the lock that this takes.
#[inline]
pub fn note_own_stack() {
    if OWN_STACK.get().is_none() {
        OWN_STACK.set(guard::run_locking(|| Some(thread::stack_bounds().unwrap_or_default())));
    }
}

/// Returns whether the state was right already. `inner` is an address in the running code's frame.
///
/// # Safety
/// `boundary` was just found on the calling thread's stack.
pub unsafe fn adopt(boundary: Boundary, inner: usize) -> bool {
    let current = Ambient::current();
    let is_on_own_stack = |at| OWN_STACK.get().is_some_and(|(low, high)| low <= at && at < high);
    // A frame without unwind tables may hide an entry. It cannot if another stack lies between.
    let is_hidden = |entry| matches!(boundary, Boundary::End(last) if last < entry && [last, entry].into_iter().all(is_on_own_stack));
    let outer = match boundary {
        Boundary::Marker(outer) | Boundary::Job(outer) | Boundary::End(outer) => Some(outer),
        Boundary::Cut => None,
    };
    if let Some(new) = UNMARKED.get().filter(|it| it.height == Unmarked::UNKNOWN_HEIGHT) {
        let height =
            outer.and_then(|outer| u32::try_from(outer.wrapping_sub(new.state.entry)).ok());
        UNMARKED.set(Some(Unmarked { height: height.unwrap_or(u32::MAX), ..new }));
    }
    let is_around = |&Unmarked { state: Ambient { entry, .. }, number, height }: &Unmarked| {
        outer.is_some_and(|outer| {
            let is_between = match !is_on_own_stack(inner) && is_on_own_stack(outer) {
                true => is_on_own_stack(entry) && entry < outer,
                false => (inner..outer).contains(&entry) || is_hidden(entry),
            };
            // SAFETY: it is read only if it lies on a stack that holds one of the callers.
            let first_word = || unsafe { peek(ptr::with_exposed_provenance(entry)) };
            is_between
                && outer.saturating_sub(entry + SLACK) <= height as usize
                && first_word() == u64::from(number)
        })
    };
    let state = match (UNMARKED.get().filter(is_around), boundary) {
        (Some(unmarked), _) => unmarked.state,
        // SAFETY: that frame is live, and holds the address of an entry that outlives it.
        (None, Boundary::Marker(frame)) => unsafe {
            Ambient::of_entry(*ptr::with_exposed_provenance(frame))
        },
        (None, Boundary::Cut) => current,
        (None, _) if is_hidden(current.entry) => current,
        (None, _) => Ambient::outside(),
    };
    if state.entry != current.entry {
        // An assertion sees all that its thread does.
        Ambient { covered_tag: 0, ..state.adopted(current) }.install();
        if !HAS_STRAYED.load(Relaxed) {
            HAS_STRAYED.store(true, Relaxed);
        }
    }
    state.entry == current.entry
}
