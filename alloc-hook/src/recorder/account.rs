//! Booking one allocation or free: find its key, and move that key's counter and the gauges.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::counter::Counter;
use super::store::{self, KeyId};
use super::thread::{self, Table};
use super::{gauge, mode, settings, trouble, unwind};
use crate::Kind;
use crate::ambient::{Ambient, NameId, ScopeOrigin};
use crate::data::journal::{Progress, Record, Subject};

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub kind: Kind,
    pub size: usize,
    /// What the request adds: all of `size`, unless a block is being resized.
    pub growth: usize,
    pub granted: bool,
}

/// Whom a live block is charged to.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub key: KeyId,
    pub label: NameId,
}

/// Books a request. The caller has checked that this thread is not inside the recorder.
/// `key` is the request's, if the caller has found it already.
#[inline(never)]
pub(super) fn allocated(request: Request, key: Option<KeyId>) -> Option<Owner> {
    let ambient = Ambient::current();
    if ambient.ignored {
        return None;
    }
    if !mode::get().is_recording() {
        trouble::unrecorded(ambient.depth);
        return None;
    }
    let table = thread::table()?;
    let key = match key {
        Some(key) => key,
        None if ambient.covered_key != 0 && matches!(request.kind, Kind::Host) => {
            KeyId(ambient.covered_key)
        }
        None => find_key(request)?,
    };
    let counter = table.counter(key)?;

    // A covered request that fails is tried again, and its bytes would count twice.
    let growth = if request.granted || ambient.depth == 0 { request.growth } else { 0 };
    let doubled = counter.add_request(growth as u64, request.size as u64);
    if doubled || !request.granted && is_refusal_news(counter) {
        journal_progress(table, key, counter, request.granted);
    }
    if !request.granted {
        return None;
    }
    counter.add_live(
        gauge::process(request.kind).epoch(),
        request.size as i64,
        (ambient.label.0 != 0) as i64,
    );
    table.pending(request.kind).raise(request.kind, ambient.label, request.size as i64);
    Some(Owner { key, label: ambient.label })
}

#[inline(never)]
pub(super) fn freed(kind: Kind, owner: Option<Owner>, size: usize) {
    if !mode::get().is_recording() {
        return;
    }
    // A thread that std spawns frees a block first of all, so this also learns its name in time.
    let (Some(table), Some(owner)) = (thread::table(), owner) else { return };
    let Some(counter) = table.counter(owner.key) else { return };
    table.pending(kind).lower(kind, owner.label, size as i64);
    counter.add_live(gauge::process(kind).epoch(), -(size as i64), -((owner.label.0 != 0) as i64));
}

/// Undoes a request. Unlike a free, it sets no peak first.
#[cfg(feature = "cuda")]
pub(super) fn retracted(kind: Kind, Owner { key, label }: Owner, size: usize) -> Option<()> {
    let table = thread::table()?;
    table.pending(kind).raise(kind, label, -(size as i64));
    table.counter(key)?.add_live(
        gauge::process(kind).epoch(),
        -(size as i64),
        -i64::from(label.0 != 0),
    );
    store::with(|store| {
        let (count, bytes) = store.retracted.entry(key.0).or_default();
        (*count, *bytes) = (*count + 1, *bytes + size as u64);
        Some(())
    })
}

/// Counts a request, with no live bytes.
pub(super) fn count_only(key: KeyId, size: usize) -> Option<()> {
    let table = thread::table()?;
    let counter = table.counter(key)?;
    counter
        .add_request(size as u64, size as u64)
        .then(|| journal_progress(table, key, counter, true))
}

/// Counts a scope that was opened inside another.
pub(crate) fn nested(inner: ScopeOrigin, outer: ScopeOrigin) {
    let count = || {
        let subject = Subject::Nested { inner: store::scope(inner)?, outer: store::scope(outer)? };
        count_only(store::key(Kind::Host, subject, Ambient::current().label)?, 0)
    };
    if mode::get().is_recording() && !Ambient::current().ignored {
        count();
    }
}

#[inline(always)]
fn find_key(request: Request) -> Option<KeyId> {
    let Ambient { scope, label, .. } = Ambient::current();
    if let Some(origin) = scope {
        let key = store::key(request.kind, Subject::Scope(store::scope(origin)?), label)?;
        if matches!(request.kind, Kind::Host) {
            Ambient::remember_covered_key(key.0);
        }
        return Some(key);
    }
    if request.size < settings::min_size() && request.granted {
        return store::key(request.kind, Subject::Skipped, label);
    }
    unwind::current_key(request.kind, label)
}

/// Any refusal may be the process's last act. But one that has outlived many is retrying, and
/// must not fill the disk.
#[cold]
fn is_refusal_news(counter: &Counter) -> bool {
    static REFUSALS: AtomicU64 = AtomicU64::new(0);
    REFUSALS.fetch_add(1, Relaxed) < 100_000 || counter.requests().count.is_power_of_two()
}

/// Writes a counter to the journal, so that a killed process leaves a lower bound.
#[cold]
fn journal_progress(table: &Table, key: KeyId, counter: &Counter, granted: bool) {
    let requests = counter.requests();
    let record = Record::Progress(Progress {
        table: table.index,
        key: key.0,
        test: thread::current_test().0,
        requests,
        refused: !granted,
    });
    if requests.count == 1 || !granted {
        store::with(|store| store.write(&record));
    } else {
        store::with_if_free(|store| store.write(&record));
    }
}
