//! What every key held at chosen moments, from which a site's high-water mark is worked out later.
//!
//! Which keys make up a site is not known until there are symbols, and their own marks cannot be
//! added, as they may have been set at different times. What they held at one moment can.
//!
//! A moment ends when keys' marks have risen, since that is when a site is likely to be at its
//! own. Ending one visits no counter. Each logs its level when it next moves, if that has changed.
//! The rise that it takes doubles as the log grows, which keeps the log to some megabytes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use crate::format::journal::Level;
use crate::recorder::collections::{CHUNK, SparseArray};
use crate::recorder::runtime::guard;

const MOST_LEVELS: u32 = 1 << 23;
/// After each this many levels and moments, the rise that ends a moment doubles.
const DOUBLING: u32 = 1 << 14;

#[derive(Default)]
struct Slot {
    live: AtomicI64,
    moment: AtomicU32,
    table: AtomicU32,
    /// Written last. Zero while the slot is empty.
    key: AtomicU32,
}

#[repr(C, align(64))]
pub struct Moments {
    /// Every move reads this, so the log stands between it and the fields that change more often.
    current: AtomicU32,
    log: SparseArray<Slot, { MOST_LEVELS as usize / CHUNK }>,
    logged: AtomicU32,
    /// By how much marks have risen in the current moment.
    risen: AtomicU64,
    /// The complement of the earliest moment that lost a level, or zero.
    lost: AtomicU32,
}

impl Moments {
    pub const fn new() -> Self {
        Self {
            current: AtomicU32::new(0),
            log: SparseArray::new(),
            logged: AtomicU32::new(0),
            risen: AtomicU64::new(0),
            lost: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub fn current(&self) -> u32 {
        self.current.load(Relaxed)
    }

    pub fn mark_rose(&self, bytes: u64) {
        let doublings = self.logged.load(Relaxed).saturating_add(self.current()) / DOUBLING;
        let risen = self.risen.fetch_add(bytes, Relaxed).saturating_add(bytes);
        if risen.unbounded_shr(doublings) > 0 {
            self.risen.store(0, Relaxed);
            self.current.fetch_add(1, Relaxed);
        }
    }

    pub fn log(&self, Level { moment, table, key, live }: Level) {
        let index =
            (self.logged.load(Relaxed) < MOST_LEVELS).then(|| self.logged.fetch_add(1, Relaxed));
        let slot = |index| self.log.get(index).or_else(|| guard::run(|| self.log.make(index)));
        match index.filter(|&index| index < MOST_LEVELS).and_then(slot) {
            Some(slot) => {
                slot.live.store(live, Relaxed);
                slot.moment.store(moment, Relaxed);
                slot.table.store(table, Relaxed);
                slot.key.store(key, Release);
            }
            None => _ = self.lost.fetch_max(!moment, Relaxed),
        }
    }

    pub fn logged(&self) -> impl Iterator<Item = Level> {
        (0..self.logged.load(Relaxed).min(MOST_LEVELS)).filter_map(|index| {
            let slot = self.log.get(index)?;
            let key = Some(slot.key.load(Acquire)).filter(|&key| key != 0)?;
            let (moment, table) = (slot.moment.load(Relaxed), slot.table.load(Relaxed));
            Some(Level { moment, table, key, live: slot.live.load(Relaxed) })
        })
    }

    /// Whether every level up to this moment's end is known.
    pub fn is_whole(&self, moment: u32) -> bool {
        moment < !self.lost.load(Relaxed)
    }
}
