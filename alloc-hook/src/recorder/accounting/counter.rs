//! One thread's numbers for one key.
//!
//! Only that thread writes them, so a plain load and store does for an addition. They are
//! atomics because the exit handler reads them while other threads may still run. A block that
//! another thread frees is taken off that thread's counter, and the sum is right.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, AtomicU64};

use super::gauge::{Epoch, Gauges};
use crate::Kind;
use crate::ambient::NameId;
use crate::format::journal::Requests;

/// The fields that every move needs fill the first cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Counter {
    count: AtomicU64,
    bytes: AtomicU64,
    max_bytes: AtomicU64,
    live: AtomicI64,
    /// The gauges' count of marks when `live` last moved.
    marks: AtomicU64,
    /// While `live` stays from `floor` to `ceiling`, the key's high-water mark need not be told.
    floor: AtomicI64,
    ceiling: AtomicI64,
    /// The moment in which `live` last moved.
    moment: AtomicU32,
    /// Counted only under a label, for leaks.
    blocks: AtomicI32,
    at_peak: AtomicI64,
    at_gap: AtomicI64,
    at_label_gap: AtomicI64,
    /// The [`Epoch`] when `live` last moved.
    epoch: [AtomicU32; 3],
    /// `live` when it was last logged as a level.
    logged: AtomicI64,
}

/// One thread's share of what a key holds. It is negative on a thread that only frees.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub live: i64,
    pub blocks: i32,
    pub at_peak: i64,
    pub at_gap: i64,
    pub at_label_gap: i64,
}

impl Counter {
    /// True on the first request, and when the bytes or the largest size pass a power of two.
    #[inline(always)]
    pub fn add_request(&self, growth: u64, size: u64) -> bool {
        let count = self.count.load(Relaxed);
        self.count.store(count.wrapping_add(1), Relaxed);
        let before = self.bytes.load(Relaxed);
        let bytes = before.saturating_add(growth);
        self.bytes.store(bytes, Relaxed);
        let mut doubled = count == 0 || before ^ bytes > before;
        let largest = self.max_bytes.load(Relaxed);
        if size > largest {
            self.max_bytes.store(size, Relaxed);
            doubled |= largest ^ size > largest;
        }
        doubled
    }

    #[cfg(retry_coverage_preload)]
    pub fn take_back_count(&self) {
        self.count.store(self.count.load(Relaxed).wrapping_sub(1), Relaxed);
    }

    /// Adds a request unless [`Self::add_request`] might have something to say about it.
    #[inline(always)]
    pub fn add_routine_request(&self, growth: u64, size: u64) -> bool {
        let before = self.bytes.load(Relaxed);
        let bytes = before.wrapping_add(growth);
        if size > self.max_bytes.load(Relaxed) || before ^ bytes > before || bytes < before {
            return false;
        }
        self.bytes.store(bytes, Relaxed);
        self.count.store(self.count.load(Relaxed).wrapping_add(1), Relaxed);
        true
    }

    /// A new peak does not visit the counters. Each notices on its next move that the epoch has
    /// changed, and what it holds until then is what it held at that peak.
    #[inline(always)]
    pub fn add_live(&self, gauges: &Gauges, kind: Kind, label: NameId, bytes: i64) {
        let marks = gauges.marks();
        if self.marks.load(Relaxed) != marks {
            self.catch_up(gauges.epoch(kind, label));
            self.marks.store(marks, Relaxed);
        }
        self.live.store(self.live.load(Relaxed).wrapping_add(bytes), Relaxed);
        if label.0 != 0 {
            self.blocks
                .store(self.blocks.load(Relaxed).wrapping_add(bytes.signum() as i32), Relaxed);
        }
    }

    #[inline(always)]
    fn catch_up(&self, epoch: Epoch) {
        let share = self.share(epoch);
        self.at_peak.store(share.at_peak, Relaxed);
        self.at_gap.store(share.at_gap, Relaxed);
        self.at_label_gap.store(share.at_label_gap, Relaxed);
        self.epoch[0].store(epoch.peaks, Relaxed);
        self.epoch[1].store(epoch.gaps, Relaxed);
        self.epoch[2].store(epoch.label_gaps, Relaxed);
    }

    /// Whether `live` can move by this much with only [`Self::add_live`] told.
    #[inline(always)]
    pub fn is_routine_move(&self, moment: u32, bytes: i64) -> bool {
        let live = self.live.load(Relaxed).wrapping_add(bytes);
        self.moment.load(Relaxed) == moment
            && live >= self.floor.load(Relaxed)
            && live <= self.ceiling.load(Relaxed)
    }

    pub fn live(&self) -> i64 {
        self.live.load(Relaxed)
    }

    pub fn floor(&self) -> i64 {
        self.floor.load(Relaxed)
    }

    pub fn set_routine_range(&self, range: RangeInclusive<i64>) {
        self.floor.store(*range.start(), Relaxed);
        self.ceiling.store(*range.end(), Relaxed);
    }

    /// The moment of the last move and `live` since then, unless that is logged already.
    pub fn unlogged_level(&self) -> Option<(u32, i64)> {
        let live = self.live();
        (live != self.logged.load(Relaxed)).then(|| (self.moment.load(Relaxed), live))
    }

    /// Call it before a move. If the last one was in an earlier moment, `log` gets its level.
    #[inline]
    pub fn enter(&self, moment: u32, log: impl FnOnce(u32, i64)) {
        if self.moment.load(Relaxed) != moment {
            if let Some((ended, live)) = self.unlogged_level() {
                log(ended, live);
                self.logged.store(live, Relaxed);
            }
            self.moment.store(moment, Relaxed);
        }
    }

    pub fn requests(&self) -> Requests {
        Requests {
            count: self.count.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
            max_bytes: self.max_bytes.load(Relaxed),
        }
    }

    #[inline(always)]
    pub fn share(&self, now: Epoch) -> Share {
        let live = self.live.load(Relaxed);
        let held = |then: &AtomicI64, seen: &AtomicU32, now: u32| {
            if seen.load(Relaxed) == now { then.load(Relaxed) } else { live }
        };
        Share {
            live,
            blocks: self.blocks.load(Relaxed),
            at_peak: held(&self.at_peak, &self.epoch[0], now.peaks),
            at_gap: held(&self.at_gap, &self.epoch[1], now.gaps),
            at_label_gap: held(&self.at_label_gap, &self.epoch[2], now.label_gaps),
        }
    }
}
