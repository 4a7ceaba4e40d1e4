//! Anonymous mappings, which are charged by their resident pages to the stack that made them.
//!
//! Touching a page calls nobody. So pages are counted just before any can go, and at the end.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::charge::{self, Request};
use super::ownership::Owner;
use super::ownership::mapped::{Mapping, Mappings};
use super::state::ACCOUNTS;
use super::thread;
use crate::Kind;
use crate::ambient::Ambient;
use crate::recorder::runtime::settings;
use crate::recorder::sys::pages::resident_bytes;
use crate::recorder::unwind;

/// Counting the pages of all mappings takes at most one part in this many of the time.
const TIME_SHARE: u64 = 50;

/// A runtime may reserve terabytes and commit them piece by piece. What is left beside such a piece
/// keeps its charge if it is larger than this, until all mappings are next counted.
const QUICK_TO_COUNT: usize = 256 << 20;

/// Charging may write to the journal, so it waits until the lock is free.
type Changes = Vec<(Mapping, usize)>;

impl Mapping {
    fn charge(&mut self, bytes: usize, changes: &mut Changes) {
        if bytes != self.charged {
            changes.push((*self, bytes));
            (self.charged, self.was_counted) = (bytes, true);
        }
    }
}

fn overlapping(
    all: &BTreeMap<usize, Mapping>,
    range: &Range<usize>,
) -> impl Iterator<Item = (usize, Mapping)> {
    let below = all.range(..range.end).rev().map(|(start, mapping)| (*start, *mapping));
    below.take_while(|(_, mapping)| mapping.end > range.start)
}

fn change(work: impl FnOnce(&mut BTreeMap<usize, Mapping>, &mut Changes)) {
    let mut changes = Changes::new();
    ACCOUNTS.mappings.by_start.with(|all| {
        work(all, &mut changes);
        Some(())
    });
    for (Mapping { owner, charged, was_counted, .. }, bytes) in changes {
        charge::resident_moved(owner, charged, bytes, !was_counted);
    }
}

/// Whether any of the range is in a mapping. Does not allocate.
pub fn overlaps(range: &Range<usize>) -> bool {
    let Mappings { by_start, has_any, .. } = &ACCOUNTS.mappings;
    has_any.load(Relaxed) && by_start.with(|all| overlapping(all, range).next()).is_some()
}

/// The running code has just mapped this.
pub fn add(range: Range<usize>) -> Option<()> {
    unwind::settle();
    let ambient = Some(Ambient::current()).filter(|it| !it.ignored)?;
    thread::table()?;
    let request = Request { kind: Kind::Host, size: range.len(), growth: 0, granted: true };
    let owner = Owner { key: charge::find_key(request, &ambient)?, label: ambient.label };
    let mapping = Mapping { end: range.end, owner, charged: 0, was_counted: false };
    ACCOUNTS.mappings.has_any.store(true, Relaxed);
    change(|all, _| _ = all.insert(range.start, mapping));
    Some(())
}

/// Counts the pages of the mappings that a range meets.
pub fn measure(range: Range<usize>) {
    change(|all, changes| {
        for (start, mut mapping) in Vec::from_iter(overlapping(all, &range)) {
            mapping.charge(resident_bytes(start..mapping.end), changes);
            all.insert(start, mapping);
        }
    });
}

/// Measures all of them, unless that would take too much of the program's time.
pub fn measure_if_due() {
    let (since, next) = (settings::micros_since_start(), &ACCOUNTS.mappings.next_micros);
    if since >= next.load(Relaxed) {
        measure(0..usize::MAX);
        let now = settings::micros_since_start();
        next.store(now + (now - since + 1) * TIME_SHARE, Relaxed);
    }
}

/// The range is about to be unmapped. What lies to either side of it stays.
pub fn remove(range: Range<usize>) {
    change(|all, changes| {
        for (start, mut mapping) in Vec::from_iter(overlapping(all, &range)) {
            let gone = resident_bytes(start.max(range.start)..mapping.end.min(range.end));
            let mut unclaimed = mapping.charged.saturating_sub(gone);
            let mut parts = [start..range.start, range.end..mapping.end];
            parts.sort_by_key(Range::len);
            let count = |part: Range<usize>| {
                let is_quick = part.len() <= range.len().max(QUICK_TO_COUNT);
                let bytes = if is_quick { resident_bytes(part.clone()) } else { unclaimed };
                unclaimed = unclaimed.saturating_sub(bytes);
                (bytes, part)
            };
            let parts = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty()).map(count));
            let kept: usize = parts.iter().map(|(bytes, _)| bytes).sum();
            mapping.charge(gone + kept, changes);
            mapping.charge(kept, changes);
            all.remove(&start);
            for (charged, Range { start, end }) in parts {
                all.insert(start, Mapping { end, charged, ..mapping });
            }
        }
    });
}

/// A pool reports a block at this address itself, so the mapping around it must not count as well.
pub fn hand_over(address: usize) {
    let block = address..address.saturating_add(1);
    if overlaps(&block) {
        change(|all, changes| {
            let found = overlapping(all, &block).next();
            if let Some(mut mapping) = found.and_then(|(start, _)| all.remove(&start)) {
                mapping.charge(0, changes);
            }
        });
    }
}
