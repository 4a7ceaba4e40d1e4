//! The calling thread's table and name, from its first allocation to its exit.

use std::cell::Cell;
use std::ffi::c_void;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::state::{self, ACCOUNTS};
use super::table::Table;
use crate::Kind;
use crate::ambient::{Ambient, NameId};
use crate::format::KINDS;
use crate::preloaded::{IS_LIBRARY, Text};
use crate::recorder::registry;
use crate::recorder::runtime::mode::{self, Restart};
use crate::recorder::runtime::{guard, settings};

// Constants without destructors, so they work in every thread-local's `Drop`. Registering a
// destructor would also take the loader's lock.
thread_local! {
    static TABLE: Cell<Option<&'static Table>> = const { Cell::new(None) };
    static FREES: Cell<u8> = const { Cell::new(0) };
    static NAME: Cell<Option<NameId>> = const { Cell::new(None) };
}

#[inline(always)]
pub fn table() -> Option<&'static Table> {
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
    let table = ACCOUNTS.tables.take()?;
    TABLE.set(Some(table));
    // Asked once only: `thread::current` panics in the last destructors of a thread.
    if NAME.get().is_none() {
        NAME.set(Some(NameId::NONE));
        // The library has its own copy of std, which knows none of the program's threads.
        if IS_LIBRARY {
            name_thread(Text::new(""));
        } else {
            tell_name(name_thread).then_some(())?;
        }
    }
    Some(table)
}

/// Learns the calling thread's name from the program's own std, if it has not yet.
#[cfg(retry_coverage_preload)]
#[inline(always)]
pub fn meet(ask: crate::preloaded::ThreadName) {
    use crate::format::journal::Loss;
    use crate::recorder::runtime::health;

    thread_local! {
        static WAS_MET: Cell<bool> = const { Cell::new(false) };
    }
    if !WAS_MET.replace(true) && mode::get().is_recording() && !ask(name_thread) {
        health::stop(Loss::Panicked, format_args!("the recorder panicked"));
    }
}

/// A [`ThreadName`](crate::preloaded::ThreadName).
pub extern "C" fn tell_name(hear: extern "C" fn(Text<'_>)) -> bool {
    let thread = guard::run(|| Some(std::thread::current()));
    thread.inspect(|thread| hear(Text::new(thread.name().unwrap_or_default()))).is_some()
}

extern "C" fn name_thread(name: Text<'_>) {
    let (only_test, name) = (settings::get().only_test.as_deref(), name.get());
    NAME.set(Some(registry::name_thread(only_test.unwrap_or(&name), only_test.is_some())));
}

/// Gives the table back. A destructor that allocates later attaches again.
extern "C" fn detach(_: *mut c_void) {
    FREES.set(0);
    give_back();
}

fn give_back() {
    if let (Some(table), true) = (TABLE.take(), mode::get().is_recording()) {
        KINDS.into_iter().for_each(|kind| table.pending(kind).reset(&ACCOUNTS.gauges, kind));
        ACCOUNTS.tables.give_back(table);
    }
}

/// Has threads give their tables back as they end. Call it before recording starts.
pub fn hook_exits() -> io::Result<()> {
    ACCOUNTS.tables.thread_exit.install(detach)
}

/// In a forked child, on the thread that forked.
pub fn forget_table() {
    TABLE.set(None);
}

/// Starts a forked child's figures.
pub fn renew(restart: &Restart) -> io::Result<()> {
    state::renew(restart);
    hook_exits()
}

pub fn unhook_exits() {
    ACCOUNTS.tables.thread_exit.remove();
}

/// The test that this thread works for.
pub fn current_test() -> NameId {
    match (Ambient::current().test, NameId(ACCOUNTS.announced_test.load(Relaxed))) {
        (NameId::NONE, NameId::NONE) => NAME.get().unwrap_or_default(),
        (NameId::NONE, announced) => announced,
        (handed_over, _) => handed_over,
    }
}

/// The whole process now works for this test, or for none if the name is empty.
#[cfg(retry_coverage_preload)]
pub fn announce_test(name: &str) {
    ACCOUNTS.announced_test.store(registry::name_thread(name, !name.is_empty()).0, Relaxed);
}

/// Runs the charge of a `free`. libc also frees after a thread's last destructor, when a table
/// would never be given back. So a thread that only frees keeps none until it has freed often.
#[cfg(retry_coverage_preload)]
pub fn with_passing_table(charge: impl FnOnce()) {
    const OFTEN: u8 = 64;
    let had_table = TABLE.get().is_some();
    charge();
    if !had_table && FREES.replace(FREES.get().saturating_add(1)) < OFTEN {
        give_back();
    }
}

#[inline]
pub fn live_bytes() -> usize {
    if !mode::get().is_settled() {
        return 0;
    }
    let own = TABLE.get().map_or(0, |table| table.pending(Kind::Host).bytes());
    ACCOUNTS.gauges.process(Kind::Host).live().wrapping_add(own).max(0) as usize
}
