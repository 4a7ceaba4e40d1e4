//! The most that each key has held at once.
//!
//! What a key holds is its `published` bytes, plus what each thread's counter has above its floor.
//! A thread publishes before its counter would go below that floor, so no such part is negative.
//! The published bytes and one thread's own part are therefore never more than the key holds, and
//! they are all of it if no other thread allocates there.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crate::recorder::accounting::counter::Counter;
use crate::recorder::collections::{CHUNK, SparseArray};
use crate::recorder::registry::{KEY_BITS, KeyId};
use crate::recorder::runtime::guard;

#[derive(Default)]
struct Mark {
    published: AtomicI64,
    highest: AtomicI64,
}

/// A mark that has just gone up.
pub struct Rise {
    pub from: u64,
    pub to: u64,
}

pub struct HighWater(SparseArray<Mark, { (1 << KEY_BITS) / CHUNK }>);

impl HighWater {
    pub const fn new() -> Self {
        Self(SparseArray::new())
    }

    pub fn of(&self, key: KeyId) -> u64 {
        self.0.get(key.0).map_or(0, |mark| mark.highest.load(Relaxed) as u64)
    }

    /// Takes note that the calling thread's counter has moved by `bytes`. The thread may keep up
    /// to `batch` bytes to itself.
    pub fn moved(&self, key: KeyId, counter: &Counter, bytes: i64, batch: i64) -> Option<Rise> {
        let mark = self.0.get(key.0).or_else(|| guard::run(|| self.0.make(key.0)))?;
        let (live, mut published) = (counter.live(), mark.published.load(Relaxed));
        let mut own = live.wrapping_sub(counter.floor());
        if !(0..=batch).contains(&own) {
            // Half a batch leaves room for many small moves either way.
            let expects_more =
                bytes.unsigned_abs() < batch as u64 / 4 && counter.requests().count > 0;
            let kept =
                if expects_more { published.wrapping_add(own).clamp(0, batch / 2) } else { 0 };
            let given = own.wrapping_sub(kept);
            (published, own) = (mark.published.fetch_add(given, Relaxed).wrapping_add(given), kept);
        }
        let (held, mut highest) = (published.wrapping_add(own), mark.highest.load(Relaxed));
        if held > highest {
            highest = mark.highest.fetch_max(held, Relaxed);
        }
        let (floor, room) = (live.wrapping_sub(own), highest.max(held).saturating_sub(published));
        counter.set_routine_range(floor..=floor.wrapping_add(room.min(batch)));
        (held > highest).then_some(Rise { from: highest as u64, to: held as u64 })
    }
}
