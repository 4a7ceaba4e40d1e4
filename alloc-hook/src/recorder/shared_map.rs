//! A hash map from two words to one, which any thread reads without a lock.
//!
//! Entries are only added. A reader that misses looks again under the store's lock.

#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::store::Store;
use super::trouble;

const FIRST_CAPACITY: usize = 256;

#[derive(Default)]
struct Slot {
    first: AtomicU64,
    second: AtomicU64,
    /// Written last. Zero while the slot is empty.
    value: AtomicU64,
}

/// A power of two of slots, under three quarters of them used.
struct Slots(Box<[Slot]>);

pub(super) struct SharedMap {
    /// Outgrown slots are leaked, as a reader may still be in them. They add up to less than
    /// the current ones.
    slots: AtomicPtr<Slots>,
    len: AtomicUsize,
}

impl SharedMap {
    pub const fn new() -> Self {
        Self { slots: AtomicPtr::new(ptr::null_mut()), len: AtomicUsize::new(0) }
    }

    #[inline(always)]
    fn slots(&self) -> Option<&Slots> {
        // SAFETY: the pointer is null or from a leaked box, published once it was filled.
        unsafe { self.slots.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub fn get(&self, first: u64, second: u64) -> Option<NonZeroU64> {
        NonZeroU64::new(self.slots()?.probe(first, second).1)
    }

    /// Adds a key that is absent. Holding the store proves that no other thread does.
    pub fn insert(
        &self,
        _lock: &mut Store,
        first: u64,
        second: u64,
        value: NonZeroU64,
    ) -> Option<()> {
        let len = self.len.fetch_add(1, Relaxed);
        let slots = match self.slots() {
            Some(slots) if len < slots.0.len() / 4 * 3 => slots,
            outgrown => self.grow(outgrown.map_or(&[], |slots| &slots.0))?,
        };
        slots.put(first, second, value.get());
        Some(())
    }

    fn grow(&self, old: &[Slot]) -> Option<&Slots> {
        let (capacity, mut slots) = ((old.len() * 2).max(FIRST_CAPACITY), Vec::new());
        trouble::room(slots.try_reserve_exact(capacity))?;
        slots.resize_with(capacity, Slot::default);
        let slots = Slots(slots.into());
        for slot in old.iter().filter(|slot| slot.value.load(Relaxed) != 0) {
            slots.put(
                slot.first.load(Relaxed),
                slot.second.load(Relaxed),
                slot.value.load(Relaxed),
            );
        }
        let slots: &Slots = Box::leak(Box::new(slots));
        self.slots.store(ptr::from_ref(slots).cast_mut(), Release);
        Some(slots)
    }
}

impl Slots {
    /// The key's slot and value, or the empty slot where it would go and zero.
    #[inline(always)]
    fn probe(&self, first: u64, second: u64) -> (&Slot, u64) {
        let mixed = (first.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(26) ^ second)
            .wrapping_mul(0xD6E8_FEB8_6659_FD93);
        let mut index = (mixed >> 36) as usize;
        loop {
            let slot = &self.0[index & (self.0.len() - 1)];
            let value = slot.value.load(Acquire);
            if value == 0
                || (slot.first.load(Relaxed) == first && slot.second.load(Relaxed) == second)
            {
                return (slot, value);
            }
            index += 1;
        }
    }

    fn put(&self, first: u64, second: u64, value: u64) {
        let (slot, _) = self.probe(first, second);
        slot.first.store(first, Relaxed);
        slot.second.store(second, Relaxed);
        slot.value.store(value, Release);
    }
}
