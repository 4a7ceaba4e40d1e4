//! Batching a thread's changes to live bytes, which keeps threads off each other's cache lines.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use super::gauge::Gauges;
use crate::Kind;
use crate::ambient::NameId;

/// The most HOST bytes that a thread keeps to itself. This bounds the error of a peak.
const BATCH: u64 = 32 << 10;
/// A thread starts batching after this many allocations and frees.
const EXACT_MOVES: u32 = 10_000;

/// What one thread has allocated, less freed, of one kind and not yet added to the gauges.
/// Only that thread writes here.
#[derive(Default)]
pub struct Pending {
    bytes: AtomicI64,
    /// The label of all of `bytes`.
    label: AtomicU32,
    /// The size at which `bytes` is published: zero until the thread starts batching.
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

    /// The most bytes that this thread may keep to itself.
    #[inline]
    pub fn batch(&self) -> i64 {
        self.batch.load(Relaxed) as i64
    }

    #[inline(always)]
    pub fn raise(&self, gauges: &Gauges, kind: Kind, label: NameId, bytes: i64) {
        self.switch_to(gauges, kind, label);
        self.add(gauges, kind, bytes);
    }

    #[inline(always)]
    pub fn lower(&self, gauges: &Gauges, kind: Kind, label: NameId, bytes: i64) {
        self.switch_to(gauges, kind, label);
        let unpublished = self.bytes.load(Relaxed);
        gauges.observe(gauges.process(kind), unpublished);
        if let Some(gauge) = gauges.of_label(kind, label) {
            gauges.observe(gauge, unpublished);
        }
        self.add(gauges, kind, bytes.wrapping_neg());
    }

    #[inline(always)]
    fn switch_to(&self, gauges: &Gauges, kind: Kind, label: NameId) {
        if self.label.load(Relaxed) != label.0 {
            self.publish(gauges, kind);
            self.label.store(label.0, Relaxed);
        }
    }

    #[inline(always)]
    fn add(&self, gauges: &Gauges, kind: Kind, bytes: i64) {
        let pending = self.bytes.load(Relaxed).wrapping_add(bytes);
        self.bytes.store(pending, Relaxed);
        if pending.unsigned_abs() >= self.batch.load(Relaxed) {
            self.publish(gauges, kind);
        }
    }

    #[inline(never)]
    pub fn publish(&self, gauges: &Gauges, kind: Kind) {
        let bytes = self.bytes.swap(0, Relaxed);
        gauges.add_live(kind, NameId(self.label.load(Relaxed)), bytes);
        match self.moves.load(Relaxed) {
            moves @ ..EXACT_MOVES => self.moves.store(moves + 1, Relaxed),
            _ if kind == Kind::Host => self.batch.store(BATCH, Relaxed),
            _ => {}
        }
    }

    /// Publishes, and starts over for the next thread.
    pub fn reset(&self, gauges: &Gauges, kind: Kind) {
        self.publish(gauges, kind);
        self.moves.store(0, Relaxed);
        self.batch.store(0, Relaxed);
    }
}
