//! Live bytes and their high-water marks, for the process and for each label.
//!
//! Live bytes stop rising only at a free, and the gap also at a reserve. So a maximum is looked
//! for just before each of those, and at exit. That finds what a check at every allocation would.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use super::timeline::{ResidentMemory, Timeline};
use crate::Kind;
use crate::ambient::NameId;
use crate::format::journal::{Sample, Usage};
use crate::recorder::collections::{CHUNK, SparseArray};
use crate::recorder::registry::NAME_BITS;
use crate::recorder::runtime::{guard, settings};

/// A change of live bytes below this, or below a 256th of the peak, would not show in a chart.
const SAMPLE_STEP: u64 = 4 << 10;

/// How many peaks (high half) and largest gaps (low half) a gauge has had.
#[derive(Clone, Copy)]
pub struct Epoch(pub u64);

impl Epoch {
    pub fn peaks(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn gaps(self) -> u32 {
        self.0 as u32
    }
}

#[derive(Default)]
#[repr(align(64))]
pub struct Gauge {
    live: AtomicI64,
    reserved: AtomicI64,
    peak: AtomicI64,
    gap: AtomicI64,
    epoch: AtomicU64,
    most_reserved: AtomicI64,
    /// `live` when the timeline was last told.
    sampled: AtomicI64,
}

/// An array of two has an item for each kind.
pub struct Gauges {
    process: [Gauge; 2],
    labels: SparseArray<[Gauge; 2], { (1 << NAME_BITS) / CHUNK }>,
    timelines: [Timeline<Sample>; 2],
    pub resident: ResidentMemory,
}

impl Gauges {
    pub const fn new() -> Self {
        Self {
            process: [const { Gauge::new() }; 2],
            labels: SparseArray::new(),
            timelines: [const { Timeline::new() }; 2],
            resident: ResidentMemory::new(),
        }
    }

    #[inline(always)]
    pub fn process(&self, kind: Kind) -> &Gauge {
        &self.process[kind as usize]
    }

    #[inline(always)]
    pub fn of_label(&self, kind: Kind, label: NameId) -> Option<&Gauge> {
        if label.0 == 0 {
            return None;
        }
        match self.labels.get(label.0) {
            Some(gauges) => Some(&gauges[kind as usize]),
            None => self.of_new_label(kind, label),
        }
    }

    #[cold]
    fn of_new_label(&self, kind: Kind, label: NameId) -> Option<&Gauge> {
        Some(&guard::run(|| self.labels.make(label.0))?[kind as usize])
    }

    /// Whether a HOST free under this label would have a mark to set first.
    #[inline(always)]
    pub fn is_at_a_maximum(&self, label: NameId, unpublished: i64) -> bool {
        let host = Kind::Host as usize;
        let is_at_one = |gauges: &[Gauge; 2]| gauges[host].maximum(unpublished).is_some();
        self.process[host].maximum(unpublished).is_some()
            || label.0 != 0 && self.labels.get(label.0).is_none_or(is_at_one)
    }

    /// Moves live bytes up or down.
    #[inline(always)]
    pub fn add_live(&self, kind: Kind, label: NameId, bytes: i64) {
        let gauge = self.process(kind);
        let live = gauge.live.fetch_add(bytes, Relaxed).wrapping_add(bytes);
        let visible_step = SAMPLE_STEP.max(gauge.peak.load(Relaxed) as u64 / 256);
        if live.abs_diff(gauge.sampled.load(Relaxed)) > visible_step {
            self.sample(kind);
        }
        if let Some(gauge) = self.of_label(kind, label) {
            gauge.live.fetch_add(bytes, Relaxed);
        }
    }

    /// Moves reserved bytes up or down.
    pub fn add_reserved(&self, kind: Kind, label: NameId, bytes: i64) {
        for gauge in [self.process(kind)].into_iter().chain(self.of_label(kind, label)) {
            gauge.observe(0);
            let reserved = gauge.reserved.fetch_add(bytes, Relaxed).wrapping_add(bytes);
            gauge.most_reserved.fetch_max(reserved, Relaxed);
        }
        self.sample(kind);
    }

    fn sample(&self, kind: Kind) {
        let gauge = self.process(kind);
        gauge.sampled.store(gauge.live(), Relaxed);
        let [live, reserved] =
            [&gauge.live, &gauge.reserved].map(|it| it.load(Relaxed).max(0) as u64);
        self.timelines[kind as usize].sample(|| {
            let micros = settings::micros_since_start();
            self.resident.sample_if_due(micros);
            Some(Sample { micros, live, reserved })
        });
    }

    /// The process's live and reserved bytes up to now.
    pub fn timeline(&self, kind: Kind) -> Vec<Sample> {
        self.sample(kind);
        self.timelines[kind as usize].samples()
    }

    /// The final marks of a label, or of the process for no label. `None` if it never moved.
    pub fn usage(&self, kind: Kind, label: NameId) -> Option<Usage> {
        let gauges =
            if label == NameId::NONE { &self.process } else { self.labels.get(label.0)? };
        let gauge = &gauges[kind as usize];
        gauge.observe(0);
        let [peak, reserved, gap] =
            [&gauge.peak, &gauge.most_reserved, &gauge.gap].map(|mark| mark.load(Relaxed) as u64);
        (peak > 0 || reserved > 0).then_some(Usage { kind, label: label.0, peak, reserved, gap })
    }
}

impl Gauge {
    const fn new() -> Self {
        Self {
            live: AtomicI64::new(0),
            reserved: AtomicI64::new(0),
            peak: AtomicI64::new(0),
            gap: AtomicI64::new(0),
            epoch: AtomicU64::new(0),
            most_reserved: AtomicI64::new(0),
            sampled: AtomicI64::new(0),
        }
    }

    #[inline(always)]
    pub fn epoch(&self) -> Epoch {
        Epoch(self.epoch.load(Relaxed))
    }

    #[inline]
    pub fn live(&self) -> i64 {
        self.live.load(Relaxed)
    }

    /// Takes note of a maximum, given what the calling thread has not yet published.
    #[inline(always)]
    pub fn observe(&self, unpublished: i64) {
        if let Some((live, gap)) = self.maximum(unpublished) {
            self.mark(live, gap);
        }
    }

    /// Live bytes and the gap, if either is above its mark.
    #[inline(always)]
    fn maximum(&self, unpublished: i64) -> Option<(i64, i64)> {
        let live = self.live.load(Relaxed).wrapping_add(unpublished);
        let gap = live.wrapping_sub(self.reserved.load(Relaxed));
        if live > self.peak.load(Relaxed) || gap > self.gap.load(Relaxed) {
            Some((live, gap))
        } else {
            None
        }
    }

    #[cold]
    fn mark(&self, live: i64, gap: i64) {
        let new_peak = self.peak.fetch_max(live, Relaxed) < live;
        let new_gap = self.gap.fetch_max(gap, Relaxed) < gap;
        self.epoch.fetch_add(u64::from(new_peak) << 32 | u64::from(new_gap), Relaxed);
    }
}
