//! Live bytes and their high-water marks, for the process and for each label.
//!
//! Live bytes stop rising only at a free, and the gap also at a reserve. So a maximum is looked
//! for just before each of those, and at exit. That finds what a check at every allocation would.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use super::pages::Pages;
use super::store::NAME_BITS;
use super::timeline;
use crate::Kind;
use crate::ambient::NameId;
use crate::data::journal::Usage;

/// The most HOST bytes that a busy thread keeps to itself. This bounds the error of a peak.
const BATCH: u64 = 32 << 10;
/// A thread is busy after this many allocations and frees. Until then it keeps nothing back.
const EXACT_MOVES: u32 = 10_000;

/// A change of live bytes below this, or below a 256th of the peak, would not show in a chart.
const SAMPLE_STEP: u64 = 4 << 10;

/// How many peaks (high half) and largest gaps (low half) a gauge has had.
#[derive(Clone, Copy)]
pub(super) struct Epoch(pub u64);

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
pub(super) struct Gauge {
    live: AtomicI64,
    reserved: AtomicI64,
    peak: AtomicI64,
    gap: AtomicI64,
    epoch: AtomicU64,
    most_reserved: AtomicI64,
    /// `live` when the timeline was last told.
    sampled: AtomicI64,
}

static PROCESS: [Gauge; 2] = [const { Gauge::new() }; 2];
static LABELS: Pages<[Gauge; 2], { (1 << NAME_BITS) / super::pages::PAGE }> = Pages::new();

#[inline(always)]
pub(super) fn process(kind: Kind) -> &'static Gauge {
    &PROCESS[kind as usize]
}

#[inline(always)]
pub(super) fn of_label(kind: Kind, label: NameId) -> Option<&'static Gauge> {
    if label.0 == 0 {
        return None;
    }
    Some(&LABELS.get_or_make(label.0)?[kind as usize])
}

/// Whether a HOST free under this label would have a mark to set first.
#[inline(always)]
pub(super) fn is_at_a_maximum(label: NameId, unpublished: i64) -> bool {
    let host = Kind::Host as usize;
    PROCESS[host].maximum(unpublished).is_some()
        || label.0 != 0
            && LABELS.get(label.0).is_none_or(|gauges| gauges[host].maximum(unpublished).is_some())
}

/// Moves reserved bytes up or down.
pub(super) fn reserve(kind: Kind, label: NameId, bytes: i64) {
    for gauge in [process(kind)].into_iter().chain(of_label(kind, label)) {
        gauge.observe(0);
        let reserved = gauge.reserved.fetch_add(bytes, Relaxed).wrapping_add(bytes);
        gauge.most_reserved.fetch_max(reserved, Relaxed);
    }
    sample(kind);
}

pub(super) fn sample(kind: Kind) {
    let gauge = process(kind);
    gauge.sampled.store(gauge.live(), Relaxed);
    timeline::sample(kind, gauge.live(), gauge.reserved.load(Relaxed));
}

/// The final marks of a label, or of the process for no label. `None` if it never moved.
pub(super) fn usage(kind: Kind, label: NameId) -> Option<Usage> {
    let gauge =
        if label == NameId::NONE { process(kind) } else { &LABELS.get(label.0)?[kind as usize] };
    gauge.observe(0);
    let [peak, reserved, gap] =
        [&gauge.peak, &gauge.most_reserved, &gauge.gap].map(|mark| mark.load(Relaxed) as u64);
    (peak > 0 || reserved > 0).then_some(Usage { kind, label: label.0, peak, reserved, gap })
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

/// What one thread has allocated, less freed, of one kind and not yet added to the gauges.
/// Batching keeps busy threads off each other's cache lines. Only that thread writes here.
#[derive(Default)]
pub(super) struct Pending {
    bytes: AtomicI64,
    /// The label of all of `bytes`.
    label: AtomicU32,
    /// The size at which `bytes` is published: zero until the thread is busy.
    batch: AtomicU64,
    moves: AtomicU32,
}

impl Pending {
    /// What would be pending after a move that need not be published.
    #[inline(always)]
    pub fn after(&self, label: NameId, bytes: i64) -> Option<i64> {
        let (pending, batch) =
            (self.bytes.load(Relaxed).wrapping_add(bytes), self.batch.load(Relaxed) as i64);
        if self.label.load(Relaxed) == label.0 && pending < batch && pending > -batch {
            Some(pending)
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn set(&self, bytes: i64) {
        self.bytes.store(bytes, Relaxed);
    }

    #[inline]
    pub fn bytes(&self) -> i64 {
        self.bytes.load(Relaxed)
    }

    #[inline(always)]
    pub fn raise(&self, kind: Kind, label: NameId, bytes: i64) {
        self.switch_to(kind, label);
        self.add(kind, bytes);
    }

    #[inline(always)]
    pub fn lower(&self, kind: Kind, label: NameId, bytes: i64) {
        self.switch_to(kind, label);
        let unpublished = self.bytes.load(Relaxed);
        process(kind).observe(unpublished);
        if let Some(gauge) = of_label(kind, label) {
            gauge.observe(unpublished);
        }
        self.add(kind, bytes.wrapping_neg());
    }

    #[inline(always)]
    fn switch_to(&self, kind: Kind, label: NameId) {
        if self.label.load(Relaxed) != label.0 {
            self.publish(kind);
            self.label.store(label.0, Relaxed);
        }
    }

    #[inline(always)]
    fn add(&self, kind: Kind, bytes: i64) {
        let pending = self.bytes.load(Relaxed).wrapping_add(bytes);
        self.bytes.store(pending, Relaxed);
        if pending.unsigned_abs() >= self.batch.load(Relaxed) {
            self.publish(kind);
        }
    }

    #[inline(never)]
    pub fn publish(&self, kind: Kind) {
        let bytes = self.bytes.swap(0, Relaxed);
        let gauge = process(kind);
        let live = gauge.live.fetch_add(bytes, Relaxed).wrapping_add(bytes);
        if live.abs_diff(gauge.sampled.load(Relaxed))
            > SAMPLE_STEP.max(gauge.peak.load(Relaxed) as u64 / 256)
        {
            sample(kind);
        }
        if let Some(gauge) = of_label(kind, NameId(self.label.load(Relaxed))) {
            gauge.live.fetch_add(bytes, Relaxed);
        }
        match self.moves.load(Relaxed) {
            moves @ ..EXACT_MOVES => self.moves.store(moves + 1, Relaxed),
            _ if kind == Kind::Host => self.batch.store(BATCH, Relaxed),
            _ => {}
        }
    }

    /// Publishes, and starts over for the next thread.
    pub fn reset(&self, kind: Kind) {
        self.publish(kind);
        self.moves.store(0, Relaxed);
        self.batch.store(0, Relaxed);
    }
}
