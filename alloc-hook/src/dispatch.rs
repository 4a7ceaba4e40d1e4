//! Sending what the program reports to the recorder of its process: the preload library's if
//! there is one, and else the one that is linked in.
//!
//! The linked recorder also hears of blocks in either case, since it runs a test's assertions.

use std::panic::Location;

use crate::ambient::{Ambient, NameId, ScopeOrigin};
use crate::preloaded::{Ask, BlockEvent, Place, Remedy, Reservation, Source, Text, calls};
use crate::{Kind, OutOfMemory, recorder};

/// The state of the running code. While nothing is recorded or tracked, that is the thread's.
#[inline]
pub fn ambient() -> Ambient {
    match calls() {
        Some(calls) => (calls.settle)(),
        None => recorder::settle(),
    }
    Ambient::current()
}

#[inline]
pub fn opening(scope: ScopeOrigin) {
    match calls() {
        Some(calls) => (calls.opening)(scope),
        None => recorder::opening(scope),
    }
}

#[inline]
pub fn intern(name: &str) -> NameId {
    calls().map_or_else(|| recorder::intern(name), |calls| NameId((calls.intern)(Text::new(name))))
}

/// The test that the calling thread works for.
#[inline]
pub fn current_test() -> NameId {
    match (calls(), Ambient::current().test) {
        (None, _) => recorder::current_test(),
        // The library has its own copy of std, which does not know this program's threads.
        (Some(_), NameId::NONE) => intern(std::thread::current().name().unwrap_or_default()),
        (Some(_), handed_over) => handed_over,
    }
}

#[inline]
pub fn check(source: Source, kind: Kind, bytes: usize) -> Result<(), OutOfMemory> {
    let ask = Ask::new(source, kind, bytes);
    recorder::check(ask)?;
    match calls() {
        Some(calls) if !std::thread::panicking() && (calls.refuses)(ask) => {
            Err(OutOfMemory::new(kind, bytes))
        }
        _ => Ok(()),
    }
}

#[inline]
pub fn record_alloc(kind: Kind, address: usize, bytes: usize) {
    recorder::record_alloc(kind, address, bytes);
    if let Some(calls) = calls() {
        (calls.block)(BlockEvent::Recorded, kind, address, bytes);
    }
}

#[inline]
pub fn record_free(kind: Kind, address: usize) {
    recorder::record_free(kind, address);
    if let Some(calls) = calls() {
        (calls.block)(BlockEvent::Freed, kind, address, 0);
    }
}

#[inline]
pub fn reservation(change: Reservation, kind: Kind, consumer: &str, bytes: usize) {
    match calls() {
        Some(calls) => (calls.reservation)(change, kind, Text::new(consumer), bytes),
        None => recorder::reservation(change, kind, consumer, bytes),
    }
}

#[inline]
pub fn held_at_close(kind: Kind, consumer: &str, site: &Location<'_>, bytes: usize) {
    let site = Place::at(consumer, site, Remedy::Unknown);
    match calls() {
        Some(calls) => (calls.held_at_close)(kind, site, bytes),
        None => recorder::held_at_close(kind, site, bytes),
    }
}

#[inline]
pub fn live_bytes() -> usize {
    calls().map_or_else(recorder::live_bytes, |calls| (calls.live_bytes)())
}

/// A pool's task holds `bytes` that it cannot spill: as it enters `scope`, or else as it makes a
/// request, which stands for the scopes that have opened since its last.
#[inline]
pub fn holding(kind: Kind, bytes: usize, scope: Option<&ScopeOrigin>) {
    match calls() {
        Some(calls) => (calls.holding)(kind, bytes, scope),
        None => recorder::holding(kind, bytes, scope),
    }
}

#[inline]
pub fn is_recording() -> bool {
    calls().is_some() || recorder::is_counted()
}
