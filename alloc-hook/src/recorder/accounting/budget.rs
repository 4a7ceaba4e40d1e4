//! The live bytes that count toward a memory limit. Unlike the gauges, these are never batched.
//!
//! A heap request *claims* its bytes before the allocator is called, so that two threads cannot both
//! take the last room. Charging the block turns the claim into live bytes.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::Kind;
use crate::format::journal::{Holder, Key, Record, Refusal, Refused};
use crate::recorder::collections::{CHUNK, SparseArray};
use crate::recorder::registry::{KEY_BITS, KeyId, Writer};
use crate::recorder::runtime::guard;

/// Added to an exempt key's live bytes, so that a move and the test for exemption are one step.
const EXEMPT: i64 = 1 << 62;
/// After this many refusals, a key's are written only when their number doubles. A program that
/// has outlived so many is retrying, and must not fill the disk.
const MOST_WRITTEN: u64 = 20_000;

#[derive(Default)]
struct Share {
    live: AtomicI64,
    /// `live` as the journal has it.
    written: AtomicI64,
    refusals: AtomicU64,
}

/// An array of two has an item for each kind.
pub struct Budget {
    used: [AtomicI64; 2],
    keys: SparseArray<Share, { (1 << KEY_BITS) / CHUNK }>,
    refusals: AtomicU64,
}

thread_local! {
    static CLAIM: Cell<i64> = const { Cell::new(0) };
}

impl Budget {
    pub const fn new() -> Self {
        Self {
            used: [const { AtomicI64::new(0) }; 2],
            keys: SparseArray::new(),
            refusals: AtomicU64::new(0),
        }
    }

    fn share(&self, key: KeyId) -> Option<&Share> {
        self.keys.get(key.0).or_else(|| guard::run(|| self.keys.make(key.0)))
    }

    pub fn used(&self, kind: Kind) -> u64 {
        self.used[kind as usize].load(Relaxed).max(0) as u64
    }

    /// Claims HOST bytes for the calling thread's next block, if they fit.
    pub fn claim(&self, bytes: u64, limit: u64) -> bool {
        self.drop_claim();
        let add = |used: i64| {
            used.checked_add_unsigned(bytes).filter(|&used| used.max(0) as u64 <= limit)
        };
        let fits = self.used[Kind::Host as usize].fetch_update(Relaxed, Relaxed, add).is_ok();
        CLAIM.set(if fits { bytes as i64 } else { 0 });
        fits
    }

    pub fn drop_claim(&self) {
        self.used[Kind::Host as usize].fetch_sub(CLAIM.take(), Relaxed);
    }

    /// Gives a block to a key, or for negative `bytes` takes one away.
    #[cold]
    pub fn moved(&self, kind: Kind, key: KeyId, bytes: i64) {
        let Some(share) = self.share(key) else { return };
        let is_exempt = share.live.fetch_add(bytes, Relaxed) >= EXEMPT / 2;
        let counted = if is_exempt { 0 } else { bytes };
        let change = match (kind, CLAIM.get()) {
            (Kind::Device, _) | (_, 0) => counted,
            // A block that is being resized is freed first, and keeps its room.
            (_, claim) if bytes < 0 => return CLAIM.set(claim - counted),
            _ => counted - CLAIM.take(),
        };
        self.used[kind as usize].fetch_add(change, Relaxed);
    }

    /// From now on, what the key holds does not count.
    pub fn exempt(&self, kind: Kind, key: KeyId) {
        let mark = |live: i64| (live < EXEMPT / 2).then(|| live + EXEMPT);
        if let Some(Ok(live)) =
            self.share(key).map(|it| it.live.fetch_update(Relaxed, Relaxed, mark))
        {
            self.used[kind as usize].fetch_sub(live, Relaxed);
        }
    }

    pub fn is_exempt(&self, key: KeyId) -> bool {
        self.keys.get(key.0).is_some_and(|share| share.live.load(Relaxed) >= EXEMPT / 2)
    }

    /// What a key holds that counts.
    pub fn held_by(&self, key: KeyId) -> u64 {
        let live = self.keys.get(key.0).map_or(0, |share| share.live.load(Relaxed));
        if live < EXEMPT / 2 { live.max(0) as u64 } else { 0 }
    }

    /// Counts a refusal, and writes it with who holds the memory now.
    pub fn refuse(&self, writer: &mut Writer, key: KeyId, size: u64, limit: u64) -> Option<()> {
        let count = self.share(key)?.refusals.fetch_add(1, Relaxed) + 1;
        (self.refusals.fetch_add(1, Relaxed) < MOST_WRITTEN || count.is_power_of_two())
            .then_some(())?;
        let kind = writer.keys()[key.0 as usize - 1].kind;
        let change = |(key, of): (u32, &Key)| {
            let (share, bytes) =
                (self.keys.get(key).filter(|_| of.kind == kind)?, self.held_by(KeyId(key)));
            (share.written.swap(bytes as i64, Relaxed) != bytes as i64)
                .then_some(Holder { key, bytes })
        };
        let changes = (1..).zip(writer.keys()).filter_map(change).collect();
        let live = self.used(kind);
        writer.write(&Record::Refusal(Refusal { key: key.0, count, size, live, limit, changes }))
    }

    pub fn write_totals(&self, writer: &mut Writer) -> Option<()> {
        let refused = (1..=writer.keys().len() as u32).filter_map(|key| {
            Some(Refused { key, count: self.keys.get(key)?.refusals.load(Relaxed) })
        });
        refused.filter(|it| it.count > 0).try_for_each(|it| writer.write(&Record::Refused(it)))
    }
}
