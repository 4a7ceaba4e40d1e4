//! Charging one allocation or free: find its key, and move that key's counter and the gauges.

use std::sync::atomic::Ordering::Relaxed;

use super::counter::Counter;
use super::high_water::marks::Rise;
use super::ownership::Owner;
use super::state::{ACCOUNTS, Accounts};
use super::table::Table;
use super::thread;
use crate::Kind;
use crate::ambient::{Ambient, ScopeOrigin};
use crate::format::journal::{HighWaterMark, Level, NodeId, Progress, Record, Subject};
use crate::recorder::registry::{self, Cover, KeyId, Tag};
use crate::recorder::runtime::{health, mode, settings};
use crate::recorder::unwind;

#[derive(Clone, Copy)]
pub struct Request {
    pub kind: Kind,
    pub size: usize,
    /// What the request adds: all of `size`, unless a block is being resized.
    pub growth: usize,
    pub granted: bool,
}

/// Charges a request. The caller has checked that this thread is not inside the recorder.
/// `key` is the request's, if the caller has found it already.
#[inline(never)]
pub fn allocated(request: Request, key: Option<KeyId>) -> Option<Owner> {
    let mut ambient = Ambient::current();
    if ambient.ignored && request.size >= settings::min_size() {
        unwind::settle();
        ambient = Ambient::current();
    }
    if ambient.ignored {
        return None;
    }
    if !mode::get().is_recording() {
        health::unrecorded(ambient.depth);
        return None;
    }
    let table = thread::table()?;
    match key.or_else(|| find_key(request, &ambient)) {
        Some(key) => count(table, key, request, &ambient),
        None if Ambient::current_entry() != ambient.entry => allocated(request, None),
        None => None,
    }
}

/// Apart from [`allocated`], so that without optimisation its large frame is not on a small
/// thread's stack while the key is found.
#[inline]
fn count(table: &Table, key: KeyId, request: Request, ambient: &Ambient) -> Option<Owner> {
    let counter = table.counter(key)?;

    // A covered request that fails is tried again, and its bytes would count twice.
    let growth = if request.granted || ambient.depth == 0 { request.growth } else { 0 };
    let doubled = counter.add_request(growth as u64, request.size as u64);
    if doubled || !request.granted && is_refusal_news(counter) {
        journal_progress(table, key, counter, request.granted);
    }
    if !request.granted {
        ACCOUNTS.budget.drop_claim();
        return None;
    }
    let owner = Owner { key, label: ambient.label };
    move_live(table, counter, request.kind, owner, request.size as i64);
    table.pending(request.kind).raise(
        &ACCOUNTS.gauges,
        request.kind,
        ambient.label,
        request.size as i64,
    );
    Some(owner)
}

/// Gives a block to its owner, or for negative `bytes` takes one away.
#[inline]
fn move_live(
    table: &Table,
    counter: &Counter,
    kind: Kind,
    Owner { key, label }: Owner,
    bytes: i64,
) {
    let Accounts { gauges, moments, high_water, budget, .. } = &*ACCOUNTS;
    if mode::get().is_limited() {
        budget.moved(kind, key, bytes);
    }
    let (now, log) = (moments.current(), |moment, live| {
        moments.log(Level { moment, table: table.index, key: key.0, live })
    });
    let is_routine = counter.is_routine_move(now, bytes);
    counter.enter(now, log);
    counter.add_live(gauges, kind, label, bytes);
    let batch = table.pending(kind).batch();
    if (!is_routine || batch == 0)
        && let Some(rise) = high_water.moved(key, counter, bytes, batch)
    {
        moments.mark_rose(rise.to - rise.from);
        journal_most(key, rise);
    }
}

/// Writes a mark to the journal whenever its five leading bits change, so that a killed process
/// leaves a lower bound within a sixteenth.
fn journal_most(key: KeyId, Rise { from, to }: Rise) {
    if from ^ to > to >> 5 {
        let record = Record::HighWaterMark(HighWaterMark { key: key.0, bytes: to });
        registry::with_writer(|writer| writer.write(&record));
    }
}

#[inline(never)]
pub fn freed(kind: Kind, owner: Option<Owner>, size: usize) {
    if !mode::get().is_recording() {
        return;
    }
    // A thread that std spawns frees a block first of all, so this also learns its name in time.
    let (Some(table), Some(owner)) = (thread::table(), owner) else { return };
    let Some(counter) = table.counter(owner.key) else { return };
    table.pending(kind).lower(&ACCOUNTS.gauges, kind, owner.label, size as i64);
    move_live(table, counter, kind, owner, -(size as i64));
}

/// A mapping's resident bytes have changed. It counts as one request, however often they do.
#[cfg(retry_coverage_preload)]
pub fn resident_moved(owner: Owner, from: usize, to: usize, is_first: bool) -> Option<()> {
    let table = thread::table()?;
    let counter = table.counter(owner.key)?;
    if from > 0 {
        freed(Kind::Host, Some(owner), from);
    }
    if to > 0 {
        let has_doubled = counter.add_request(to.saturating_sub(from) as u64, to as u64);
        if !is_first {
            counter.take_back_count();
        }
        has_doubled.then(|| journal_progress(table, owner.key, counter, true));
        move_live(table, counter, Kind::Host, owner, to as i64);
        table.pending(Kind::Host).raise(&ACCOUNTS.gauges, Kind::Host, owner.label, to as i64);
    }
    Some(())
}

/// Undoes a request. Unlike a free, it sets no peak first.
#[cfg(any(feature = "cuda", retry_coverage_preload))]
pub fn retracted(kind: Kind, Owner { key, label }: Owner, size: usize) -> Option<()> {
    let table = thread::table()?;
    table.pending(kind).raise(&ACCOUNTS.gauges, kind, label, -(size as i64));
    move_live(table, table.counter(key)?, kind, Owner { key, label }, -(size as i64));
    ACCOUNTS.tables.list.with(|list| {
        let (count, bytes) = list.retracted.entry(key.0).or_default();
        (*count, *bytes) = (*count + 1, *bytes + size as u64);
        Some(())
    })
}

/// Counts a request, with no live bytes.
pub fn count_only(key: KeyId, size: usize) -> Option<()> {
    let table = thread::table()?;
    let counter = table.counter(key)?;
    counter
        .add_request(size as u64, size as u64)
        .then(|| journal_progress(table, key, counter, true))
}

/// Counts a scope that was opened inside another.
pub fn nested(inner: ScopeOrigin, outer: ScopeOrigin) {
    let count = || {
        let subject =
            Subject::Nested { inner: registry::scope(inner)?, outer: registry::scope(outer)? };
        count_only(registry::key(Kind::Host, subject, Ambient::current().label)?, 0)
    };
    if mode::get().is_recording() && !Ambient::current().ignored {
        count();
    }
}

#[inline]
pub fn find_key(request: Request, ambient: &Ambient) -> Option<KeyId> {
    let is_skipped = request.size < settings::min_size() && request.granted;
    let tag = match ambient.scope {
        None if is_skipped => return registry::key(request.kind, Subject::Skipped, ambient.label),
        None => Tag::uncovered(request.kind, ambient.label),
        Some(_) if ambient.covered_tag != 0 && matches!(request.kind, Kind::Host) => {
            Tag(ambient.covered_tag)
        }
        Some(scope) => covered_tag(request.kind, scope, ambient)?,
    };
    if is_skipped { registry::stack_key(NodeId(0), tag) } else { unwind::current_key(tag) }
}

fn covered_tag(kind: Kind, scope: ScopeOrigin, ambient: &Ambient) -> Option<Tag> {
    let outer = match ambient.outer {
        Some(outer) => Some(registry::scope(outer)?),
        None => None,
    };
    let cover = Cover { kind, label: ambient.label, scope: registry::scope(scope)?, outer };
    let tag = registry::covered_tag(cover)?;
    if matches!(kind, Kind::Host) {
        Ambient::remember_covered_tag(tag.0);
    }
    Some(tag)
}

/// Any refusal may be the process's last act. But one that has outlived many is retrying, and
/// must not fill the disk.
#[cold]
fn is_refusal_news(counter: &Counter) -> bool {
    ACCOUNTS.refusals.fetch_add(1, Relaxed) < 100_000 || counter.requests().count.is_power_of_two()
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
        registry::with_writer(|writer| writer.write(&record));
    } else {
        registry::write_if_free(&record);
    }
}
