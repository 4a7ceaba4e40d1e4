//! What the running code is inside of: scope, label and `ignore`.
//!
//! The state is kept twice. Each call that changes it leaves an *entry* in its own stack frame,
//! which is the truth. The thread has a copy of the latest entry, which is quick to read, but goes
//! stale when the thread turns to other work. The recorder compares the two as it unwinds.

#![cfg_attr(
    not(all(feature = "recorder", target_os = "linux")),
    allow(dead_code, reason = "only the recorder reads most of this state")
)]

pub(crate) mod marker;

use std::cell::Cell;
use std::ptr;

pub(crate) use crate::preloaded::ScopeOrigin;
use crate::preloaded::{self, Describe};

/// A label or a test's name, interned by the recorder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub(crate) struct NameId(pub u32);

impl NameId {
    pub const NONE: Self = Self(0);
}

/// An assertion or an injection that follows the running code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct TrackerId(pub u32);

impl TrackerId {
    pub const NONE: Self = Self(0);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ambient {
    pub depth: u32,
    /// The innermost scope. `Some` exactly when `depth` is above zero.
    pub scope: Option<ScopeOrigin>,
    /// The scope around that one.
    pub outer: Option<ScopeOrigin>,
    pub label: NameId,
    /// The test that handed its context to this thread.
    pub test: NameId,
    pub tracker: TrackerId,
    /// Whether the innermost scope can split its input.
    pub can_split: bool,
    /// Whether a scope around the code is past its first attempt.
    pub is_retry: bool,
    pub ignored: bool,
    /// The recorder's number for covered HOST requests in this state, or zero.
    pub covered_tag: u32,
    /// The address of the entry that this state is a copy of, or zero.
    pub entry: usize,
}

/// What a retry loop knows of the attempt that it makes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attempt {
    pub can_split: bool,
    pub is_retry: bool,
}

/// A cell per field. One for the whole is copied in wide loads of what narrow stores have just
/// written, and those stalls triple the cost of a scope.
///
/// An entry has the same form. The preload library shares both with the program, so their layout is
/// part of [`preloaded`].
#[repr(C)]
pub(crate) struct Cells {
    scope: OriginCell,
    outer: OriginCell,
    entry: Cell<usize>,
    depth: Cell<u32>,
    label: Cell<NameId>,
    test: Cell<NameId>,
    tracker: Cell<TrackerId>,
    covered_tag: Cell<u32>,
    /// How many more entries the thread has made than it has left.
    open: Cell<i32>,
    can_split: Cell<bool>,
    is_retry: Cell<bool>,
    ignored: Cell<bool>,
    /// The thread is inside the program's inner allocator, whose `malloc` is counted already.
    is_muted: Cell<bool>,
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
struct OriginCell(Cell<usize>, Cell<Option<Describe>>);

impl OriginCell {
    #[inline(always)]
    fn get(&self) -> Option<ScopeOrigin> {
        Some(ScopeOrigin { constant: self.0.get(), describe: self.1.get()? })
    }

    #[inline(always)]
    fn set(&self, origin: Option<ScopeOrigin>) {
        match origin {
            Some(ScopeOrigin { constant, describe }) => {
                self.0.set(constant);
                self.1.set(Some(describe));
            }
            None => self.1.set(None),
        }
    }
}

thread_local! {
    // Constant and without a destructor, so it can be read at any point of a thread's life.
    static AMBIENT: Cells = const { Cells::new() };
}

/// The address of the calling thread's state.
#[inline(always)]
pub(crate) fn address() -> *const std::ffi::c_void {
    match preloaded::calls() {
        Some(calls) => (calls.ambient)(),
        None => AMBIENT.with(ptr::from_ref).cast(),
    }
}

/// The lifetime is the thread's, and `Cells` cannot be shared with another.
#[inline(always)]
#[allow(unsafe_code)]
fn cells() -> &'static Cells {
    // SAFETY: either address is that of this thread's cells, which are never dropped.
    unsafe { &*address().cast() }
}

impl Ambient {
    #[inline]
    pub fn current() -> Self {
        Self::read(cells())
    }

    #[inline(always)]
    pub fn read(cells: &Cells) -> Self {
        Self {
            depth: cells.depth.get(),
            scope: cells.scope.get(),
            outer: cells.outer.get(),
            label: cells.label.get(),
            test: cells.test.get(),
            tracker: cells.tracker.get(),
            can_split: cells.can_split.get(),
            is_retry: cells.is_retry.get(),
            ignored: cells.ignored.get(),
            covered_tag: cells.covered_tag.get(),
            entry: cells.entry.get(),
        }
    }

    /// The state outside every entry.
    pub fn outside() -> Self {
        Self::read(&Cells::new())
    }

    #[inline]
    pub fn install(self) {
        self.write(cells());
    }

    #[inline]
    fn write(&self, cells: &Cells) {
        cells.depth.set(self.depth);
        cells.scope.set(self.scope);
        cells.outer.set(self.outer);
        cells.label.set(self.label);
        cells.test.set(self.test);
        cells.tracker.set(self.tracker);
        cells.can_split.set(self.can_split);
        cells.is_retry.set(self.is_retry);
        cells.ignored.set(self.ignored);
        cells.covered_tag.set(self.covered_tag);
        cells.entry.set(self.entry);
    }

    #[inline(always)]
    pub fn current_entry() -> usize {
        cells().entry.get()
    }

    /// Whether the thread has made an entry that it has not left, or left one that it did not make.
    #[inline]
    pub fn has_open_entries() -> bool {
        cells().open.get() != 0
    }

    #[inline]
    pub fn remember_covered_tag(covered_tag: u32) {
        cells().covered_tag.set(covered_tag);
    }

    /// Returns what it was.
    #[inline]
    pub fn set_muted(is_muted: bool) -> bool {
        cells().is_muted.replace(is_muted)
    }

    #[cfg(retry_coverage_preload)]
    #[inline(always)]
    pub fn is_muted() -> bool {
        cells().is_muted.get()
    }

    /// This state, for an attempt that may split its input and may not be the first.
    #[inline]
    pub fn attempting(self, attempt: Attempt) -> Self {
        Self { can_split: attempt.can_split, is_retry: self.is_retry | attempt.is_retry, ..self }
    }

    #[inline]
    pub fn inside(self, origin: ScopeOrigin) -> Self {
        Self {
            depth: self.depth.saturating_add(1),
            scope: Some(origin),
            outer: self.scope,
            can_split: false,
            ..self
        }
    }

    /// This state, taken over from elsewhere. An assertion that began since must still see it.
    #[inline]
    pub fn adopted(self, here: Self) -> Self {
        Self { tracker: self.tracker.max(here.tracker), ..self }
    }

    /// Makes this the thread's state, as that of the entry at an address. Returns the earlier one.
    #[inline]
    pub fn enter(&self, entry: usize) -> Self {
        let cells = cells();
        let earlier = Self::read(cells);
        self.write(cells);
        cells.entry.set(entry);
        cells.covered_tag.set(0);
        cells.open.set(cells.open.get().wrapping_add(1));
        earlier
    }

    /// Leaves an entry, for the state that [`enter`](Self::enter) returned.
    ///
    /// It is never inlined, since a coroutine may have moved to another thread by now, and the
    /// compiler would reuse the address of the first one's state.
    #[inline(never)]
    pub fn return_to(&self) {
        let cells = cells();
        let open = cells.open.get().wrapping_sub(1);
        cells.open.set(open);
        // Coroutines leave in any order, so the earlier state may be that of an entry that is gone.
        if open == 0 { Self::outside().write(cells) } else { self.write(cells) }
    }

    /// Runs `step` in this state, and puts the earlier one back when it returns or panics.
    #[inline]
    pub fn run<T>(self, step: impl FnOnce() -> T) -> T {
        let (mut step, mut output) = (Some(step), None);
        self.call(&mut || output = step.take().map(|step| step()));
        output.expect("the step is called once")
    }

    #[inline(never)]
    fn call(&self, work: &mut dyn FnMut()) {
        struct Leave(Ambient);
        impl Drop for Leave {
            fn drop(&mut self) {
                self.0.return_to();
            }
        }
        let entry = Cells::new();
        self.write(&entry);
        let _leave = Leave(self.enter(ptr::from_ref(&entry).expose_provenance()));
        marker::call(ptr::from_ref(&entry).cast(), work);
    }
}

/// [`ignore`](crate::ignore), for the layers below it.
pub(crate) fn unrecorded<T>(step: impl FnOnce() -> T) -> T {
    Ambient { ignored: true, ..Ambient::current() }.run(step)
}
