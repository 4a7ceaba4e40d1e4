//! Live bytes and their high-water marks, for the process and for each label.
//!
//! Live bytes stop rising only at a free, and the gap also at a reserve. So a maximum is looked
//! for just before each of those, and at exit. That finds what a check at every allocation would.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, fence};

use super::timeline::{Checkpoints, ResidentMemory, Timeline};
use crate::Kind;
use crate::ambient::NameId;
use crate::format::journal::{Sample, Usage};
use crate::recorder::collections::{CHUNK, SparseArray};
use crate::recorder::registry::NAME_BITS;
use crate::recorder::runtime::{guard, settings};

/// A change of live bytes below this, or below a 256th of the peak, would not show in a chart.
const SAMPLE_STEP: u64 = 4 << 10;

/// How many of each maximum there have been that a key's holdings are known at.
#[derive(Clone, Copy)]
pub struct Epoch {
    pub peaks: u32,
    pub gaps: u32,
    pub label_gaps: u32,
}

/// Every move reads it, and few write it.
#[repr(align(64))]
struct MarkCount(AtomicU64);

#[derive(Default)]
#[repr(align(64))]
pub struct Gauge {
    live: AtomicI64,
    reserved: AtomicI64,
    peak: AtomicI64,
    gap: AtomicI64,
    peaks: AtomicU32,
    gaps: AtomicU32,
    most_reserved: AtomicI64,
    /// `live` when the timeline was last told. It starts far off, so that the first move is told.
    sampled: AtomicI64,
}

/// An array of two has an item for each kind.
pub struct Gauges {
    process: [Gauge; 2],
    labels: SparseArray<[Gauge; 2], { (1 << NAME_BITS) / CHUNK }>,
    timelines: [Timeline<Sample>; 2],
    checkpoints: [Checkpoints; 2],
    marks: MarkCount,
    pub resident: ResidentMemory,
}

impl Gauges {
    pub const fn new() -> Self {
        Self {
            process: [const { Gauge::new() }; 2],
            labels: SparseArray::new(),
            timelines: [const { Timeline::new() }; 2],
            checkpoints: [const { Checkpoints::new() }; 2],
            marks: MarkCount(AtomicU64::new(0)),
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

    /// It changes whenever any [`Epoch`] has.
    #[inline(always)]
    pub fn marks(&self) -> u64 {
        self.marks.0.load(Relaxed)
    }

    /// At least as new as [`Self::marks`] was.
    #[inline(always)]
    pub fn epoch(&self, kind: Kind, label: NameId) -> Epoch {
        fence(Acquire);
        let (process, label) =
            (self.process(kind), self.labels.get(label.0).filter(|_| label.0 != 0));
        Epoch {
            peaks: process.peaks.load(Relaxed),
            gaps: process.gaps.load(Relaxed),
            label_gaps: label.map_or(0, |gauges| gauges[kind as usize].gaps.load(Relaxed)),
        }
    }

    /// Takes note of a maximum, given what the calling thread has not yet published.
    #[inline(always)]
    pub fn observe(&self, gauge: &Gauge, unpublished: i64) {
        if let Some((live, gap)) = gauge.maximum(unpublished) {
            self.mark(gauge, live, gap);
        }
    }

    #[cold]
    fn mark(&self, gauge: &Gauge, live: i64, gap: i64) {
        gauge.peaks.fetch_add((gauge.peak.fetch_max(live, Relaxed) < live).into(), Relaxed);
        gauge.gaps.fetch_add((gauge.gap.fetch_max(gap, Relaxed) < gap).into(), Relaxed);
        self.marks.0.fetch_add(1, Release);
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
            self.observe(gauge, 0);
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
        self.checkpoints[kind as usize].write_if_due(kind, live, reserved);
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
        self.observe(gauge, 0);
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
            peaks: AtomicU32::new(0),
            gaps: AtomicU32::new(0),
            most_reserved: AtomicI64::new(0),
            sampled: AtomicI64::new(i64::MIN),
        }
    }

    #[inline]
    pub fn live(&self) -> i64 {
        self.live.load(Relaxed)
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
}
