//! What the running code is inside of: scope, label and `ignore`.
//!
//! The state is kept twice. Each call that changes it leaves an *entry* in its own stack frame,
//! which is the truth. The thread has a copy of the latest entry, which is quick to read, but goes
//! stale when the thread turns to other work. The recorder compares the two as it unwinds.

#![cfg_attr(
    not(all(feature = "recorder", target_os = "linux")),
    allow(dead_code, reason = "only the recorder reads most of this state")
)]

mod cells;
mod lease;
pub(crate) mod marker;

use std::ptr;

pub(crate) use crate::preloaded::ScopeOrigin;
#[cfg(retry_coverage_preload)]
pub(crate) use cells::address;
use cells::{Cells, Entry, thread};
pub(crate) use lease::Lease;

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
    /// Set if the innermost scope runs elsewhere, and has lent its context.
    pub lease: Lease,
}

/// What a retry loop knows of the attempt that it makes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Attempt {
    pub can_split: bool,
    pub is_retry: bool,
}

impl Ambient {
    #[inline]
    pub fn current() -> Self {
        Self::of(&thread().state)
    }

    #[inline(always)]
    fn of(entry: &Entry) -> Self {
        Self::read(&entry.cells, entry.lease.get())
    }

    /// # Safety
    /// `entry` is the address of a live one.
    #[allow(unsafe_code)]
    pub unsafe fn of_entry(entry: usize) -> Self {
        // SAFETY: the caller's promise.
        let (cells, lease) = unsafe { Entry::at(entry) };
        Self { entry, ..Self::read(cells, lease) }
    }

    #[inline(always)]
    fn read(cells: &Cells, lease: Lease) -> Self {
        let state = Self {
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
            lease,
        };
        if lease.has_ended() { state.without_scope() } else { state }
    }

    #[inline(always)]
    fn without_scope(self) -> Self {
        let (scope, outer, lease) = (None, None, Lease::NONE);
        Self { depth: 0, scope, outer, can_split: false, is_retry: false, lease, ..self }
    }

    /// The state outside every entry.
    pub fn outside() -> Self {
        Self::of(&Entry::new(0))
    }

    #[inline]
    pub fn install(self) {
        self.write(&thread().state);
    }

    #[inline]
    fn write(&self, Entry { cells, lease }: &Entry) {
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
        lease.set(self.lease);
    }

    #[inline(always)]
    pub fn current_entry() -> usize {
        thread().state.cells.entry.get()
    }

    /// Whether the thread has made an entry that it has not left, or left one that it did not make.
    #[inline]
    pub fn has_open_entries() -> bool {
        thread().state.cells.open.get() != 0
    }

    #[inline]
    pub fn remember_covered_tag(covered_tag: u32) {
        thread().state.cells.covered_tag.set(covered_tag);
    }

    /// Returns what it was.
    #[inline]
    pub fn set_muted(is_muted: bool) -> bool {
        thread().state.cells.is_muted.replace(is_muted)
    }

    #[cfg(retry_coverage_preload)]
    #[inline(always)]
    pub fn is_muted() -> bool {
        thread().state.cells.is_muted.get()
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
            lease: Lease::NONE,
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
        let state @ Entry { cells, .. } = &thread().state;
        let earlier = Self::of(state);
        self.write(state);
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
        let state @ Entry { cells, .. } = &thread().state;
        let open = cells.open.get().wrapping_sub(1);
        cells.open.set(open);
        // Coroutines leave in any order, so the earlier state may be that of an entry that is gone.
        if open == 0 { Self::outside().write(state) } else { self.write(state) }
    }

    /// Runs `step` in this state, and puts the earlier one back when it returns or panics.
    #[inline]
    pub fn run<T>(self, step: impl FnOnce() -> T) -> T {
        let (mut step, mut output) = (Some(step), None);
        self.call(&mut || output = step.take().map(|step| step()));
        output.expect("the step is called once")
    }

    /// Like [`run`](Self::run), for a state that opens a scope, which ends with the step.
    #[inline]
    pub fn run_scope<T>(self, step: impl FnOnce() -> T) -> T {
        let mut scope = RunningScope::default();
        let _turn = scope.take_turn();
        self.run(step)
    }

    /// This state, for code elsewhere, which it covers only while its innermost scope runs.
    pub fn lent(self) -> Self {
        if self.depth == 0 || !self.lease.is_none() {
            return self;
        }
        let block = |count| unrecorded(|| (0..count).map(|_| Default::default()).collect());
        let lent = &thread().lent;
        if lent.get().is_none() {
            lent.set(Lease::begin(block));
        }
        Self { lease: lent.get(), ..self }
    }

    #[inline(never)]
    fn call(&self, work: &mut dyn FnMut()) {
        struct Leave(Ambient);
        impl Drop for Leave {
            fn drop(&mut self) {
                self.0.return_to();
            }
        }
        let entry = Entry::new(1);
        self.write(&entry);
        let _leave = Leave(self.enter(ptr::from_ref(&entry).expose_provenance()));
        marker::call(ptr::from_ref(&entry).cast(), work);
    }
}

/// Dropping it ends the scope for every context that was taken in it.
#[derive(Debug, Default)]
pub(crate) struct RunningScope(Lease);

impl RunningScope {
    /// Makes it the thread's innermost scope, until the result is dropped.
    #[inline]
    pub fn take_turn(&mut self) -> impl Drop {
        struct Turn<'a>(&'a mut RunningScope);
        impl Drop for Turn<'_> {
            // Never inlined, for the reason that `return_to` gives.
            #[inline(never)]
            fn drop(&mut self) {
                self.0.swap();
            }
        }
        self.swap();
        Turn(self)
    }

    /// Begins or ends a turn. Meanwhile this holds the lease of the scope around it.
    #[inline]
    pub fn swap(&mut self) {
        self.0 = thread().lent.replace(self.0);
    }
}

impl Drop for RunningScope {
    #[inline]
    fn drop(&mut self) {
        self.0.end();
    }
}

/// [`ignore`](crate::ignore), for the layers below it.
pub(crate) fn unrecorded<T>(step: impl FnOnce() -> T) -> T {
    Ambient { ignored: true, ..Ambient::current() }.run(step)
}
