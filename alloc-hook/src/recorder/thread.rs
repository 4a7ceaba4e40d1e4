//! Each thread's part of the recorder, from its first allocation to its exit.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use super::counter::Counter;
use super::gauge::Pending;
use super::pages::{PAGE, Pages};
use super::store::{self, KEY_BITS, KeyId};
use super::{gauge, mode, os, settings, trouble};
use crate::Kind;
use crate::ambient::{Ambient, NameId};
use crate::data::KINDS;
use crate::data::journal::Loss;

/// The counters of one running thread. When it ends, the next new thread takes the table over
/// and counts on, so memory follows the most threads alive at once.
#[repr(align(64))]
pub(super) struct Table {
    pub index: u32,
    counters: Box<Pages<Counter, { (1 << KEY_BITS) / PAGE }>>,
    pending: [Pending; 2],
}

impl Table {
    pub fn new(index: u32) -> Option<Self> {
        Some(Self {
            index,
            counters: Pages::boxed().or_else(trouble::out_of_memory)?,
            pending: Default::default(),
        })
    }

    #[inline(always)]
    pub fn counter(&self, key: KeyId) -> Option<&Counter> {
        self.counters.get_or_make(key.0)
    }

    #[inline(always)]
    pub fn counter_if_used(&self, key: KeyId) -> Option<&Counter> {
        self.counters.get(key.0)
    }

    #[inline(always)]
    pub fn pending(&self, kind: Kind) -> &Pending {
        &self.pending[kind as usize]
    }
}

// Constants without destructors, so they work in every thread-local's `Drop`. Registering a
// destructor would also take the loader's lock.
thread_local! {
    static BUSY: Cell<bool> = const { Cell::new(false) };
    static TABLE: Cell<Option<&'static Table>> = const { Cell::new(None) };
    static NAME: Cell<Option<NameId>> = const { Cell::new(None) };
}

/// Whether this thread is inside the recorder, so that what it allocates is the recorder's.
#[inline(always)]
pub(super) fn is_busy() -> bool {
    BUSY.get()
}

/// Runs recorder code that may allocate, make system calls or panic, and hides all three.
pub(super) fn busy<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    let was_busy = BUSY.replace(true);
    let errno = os::errno();
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        trouble::stop(Loss::Panicked, format_args!("the recorder panicked"));
        None
    });
    os::set_errno(errno);
    BUSY.set(was_busy);
    outcome
}

#[inline(always)]
pub(super) fn table() -> Option<&'static Table> {
    match TABLE.get() {
        Some(table) => Some(table),
        None => attach(),
    }
}

#[inline(always)]
pub(super) fn attached_table() -> Option<&'static Table> {
    TABLE.get()
}

#[cold]
fn attach() -> Option<&'static Table> {
    let table = store::with(store::Store::take_table)?;
    TABLE.set(Some(table));
    busy(|| {
        os::call_at_thread_exit();
        Some(())
    });
    // Asked once only: `thread::current` panics in the last destructors of a thread.
    if NAME.get().is_none() {
        NAME.set(Some(NameId::NONE));
        let thread = busy(|| Some(std::thread::current()))?;
        let name = settings::only_test().or(thread.name());
        NAME.set(Some(store::intern(name.unwrap_or_default())));
    }
    Some(table)
}

/// Gives the table back. A destructor that allocates later attaches again.
pub(super) fn detach() {
    if let (Some(table), true) = (TABLE.take(), mode::get().is_recording()) {
        KINDS.into_iter().for_each(|kind| table.pending(kind).reset(kind));
        store::with(|store| {
            store.return_table(table);
            Some(())
        });
    }
}

/// The test that this thread works for.
pub(crate) fn current_test() -> NameId {
    match Ambient::current().test {
        NameId::NONE => NAME.get().unwrap_or_default(),
        handed_over => handed_over,
    }
}

#[inline]
pub(crate) fn live_bytes() -> usize {
    let own = TABLE.get().map_or(0, |table| table.pending(Kind::Host).bytes());
    gauge::process(Kind::Host).live().wrapping_add(own).max(0) as usize
}
