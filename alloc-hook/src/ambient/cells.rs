//! How an [`Ambient`](super::Ambient) lies in a thread's storage and in an entry.
//!
//! The preload library shares both with the program, so these layouts are part of [`preloaded`].

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;

use super::{Lease, NameId, TrackerId};
use crate::preloaded::{self, Describe, ScopeOrigin};

/// A cell per field. One for the whole is copied in wide loads of what narrow stores have just
/// written, and those stalls triple the cost of a scope.
#[repr(C)]
pub(super) struct Cells {
    pub scope: OriginCell,
    pub outer: OriginCell,
    pub entry: Cell<usize>,
    pub depth: Cell<u32>,
    pub label: Cell<NameId>,
    pub test: Cell<NameId>,
    pub tracker: Cell<TrackerId>,
    pub covered_tag: Cell<u32>,
    /// How many more entries the thread has made than it has left. In an entry, 1 if a lease follows.
    pub open: Cell<i32>,
    pub can_split: Cell<bool>,
    pub is_retry: Cell<bool>,
    pub ignored: Cell<bool>,
    /// The thread is inside the program's inner allocator, whose `malloc` is counted already.
    pub is_muted: Cell<bool>,
}

impl Cells {
    #[inline]
    const fn new() -> Self {
        Self {
            scope: OriginCell(Cell::new(0), Cell::new(None)),
            outer: OriginCell(Cell::new(0), Cell::new(None)),
            entry: Cell::new(0),
            depth: Cell::new(0),
            label: Cell::new(NameId::NONE),
            test: Cell::new(NameId::NONE),
            tracker: Cell::new(TrackerId::NONE),
            covered_tag: Cell::new(0),
            open: Cell::new(0),
            can_split: Cell::new(false),
            is_retry: Cell::new(false),
            ignored: Cell::new(false),
            is_muted: Cell::new(false),
        }
    }
}

/// A `Cell<Option<ScopeOrigin>>` whose layout every compiler agrees on.
#[repr(C)]
pub(super) struct OriginCell(Cell<usize>, Cell<Option<Describe>>);

impl OriginCell {
    #[inline(always)]
    pub fn get(&self) -> Option<ScopeOrigin> {
        Some(ScopeOrigin { constant: self.0.get(), describe: self.1.get()? })
    }

    #[inline(always)]
    pub fn set(&self, origin: Option<ScopeOrigin>) {
        match origin {
            Some(ScopeOrigin { constant, describe }) => {
                self.0.set(constant);
                self.1.set(Some(describe));
            }
            None => self.1.set(None),
        }
    }
}

#[repr(C)]
pub(super) struct Entry {
    pub cells: Cells,
    pub lease: Cell<Lease>,
}

impl Entry {
    #[inline]
    pub const fn new(open: i32) -> Self {
        Self {
            cells: Cells { open: Cell::new(open), ..Cells::new() },
            lease: Cell::new(Lease::NONE),
        }
    }

    /// A program that links release 2 makes entries that end before the lease.
    ///
    /// # Safety
    /// `address` is that of a live entry.
    pub unsafe fn at<'a>(address: usize) -> (&'a Cells, Lease) {
        // SAFETY: the caller's promise, and the cells say whether more follows them.
        unsafe {
            let cells = &*ptr::with_exposed_provenance::<Cells>(address);
            let whole =
                (cells.open.get() == 1).then(|| &*ptr::with_exposed_provenance::<Self>(address));
            (cells, whole.map_or(Lease::NONE, |entry| entry.lease.get()))
        }
    }
}

#[repr(C)]
pub(super) struct Thread {
    pub state: Entry,
    /// The lease of the innermost scope that this thread runs, once it has one.
    pub lent: Cell<Lease>,
}

thread_local! {
    // Constant and without a destructor, so it can be read at any point of a thread's life.
    static THREAD: Thread = const { Thread { state: Entry::new(0), lent: Cell::new(Lease::NONE) } };
}

/// The address of the calling thread's state.
#[inline(always)]
pub(crate) fn address() -> *const std::ffi::c_void {
    match preloaded::calls() {
        Some(calls) => (calls.ambient)(),
        None => THREAD.with(ptr::from_ref).cast(),
    }
}

/// The lifetime is the thread's, and a `Thread` cannot be shared with another.
#[inline(always)]
pub(super) fn thread() -> &'static Thread {
    // SAFETY: either address is that of this thread's state, which is never dropped.
    unsafe { &*address().cast() }
}
