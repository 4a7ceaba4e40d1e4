//! A hash map from two words to one, which any thread reads without a lock.

use std::collections::TryReserveError;
use std::num::NonZeroU64;
use std::ptr;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicPtr, AtomicU64, Mutex};

#[derive(Default)]
struct Slot {
    first: AtomicU64,
    second: AtomicU64,
    /// Written last. Zero while the slot is empty.
    value: AtomicU64,
}

/// A power of two of slots, under three quarters of them used.
struct Slots(Box<[Slot]>);

/// Entries are only added. A reader may miss one that is being added just then.
pub struct AppendMap<const FIRST_CAPACITY: usize = 256> {
    /// Outgrown slots are leaked, as a reader may still be in them. They add up to less than
    /// the current ones.
    slots: AtomicPtr<Slots>,
    /// Writers hold this lock.
    len: Mutex<usize>,
}

impl<const FIRST_CAPACITY: usize> AppendMap<FIRST_CAPACITY> {
    pub const fn new() -> Self {
        Self { slots: AtomicPtr::new(ptr::null_mut()), len: Mutex::new(0) }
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

    /// Adds an entry, unless the key has one.
    pub fn insert(
        &self,
        first: u64,
        second: u64,
        value: NonZeroU64,
    ) -> Result<(), TryReserveError> {
        let mut len = self.len.lock().unwrap_or_else(PoisonError::into_inner);
        let slots = match self.slots() {
            Some(slots) if *len < slots.0.len() / 4 * 3 => slots,
            outgrown => self.grow(outgrown.map_or(&[], |slots| &slots.0))?,
        };
        *len += usize::from(slots.put(first, second, value.get()));
        Ok(())
    }

    fn grow(&self, old: &[Slot]) -> Result<&Slots, TryReserveError> {
        let (capacity, mut slots) = ((old.len() * 2).max(FIRST_CAPACITY), Vec::new());
        slots.try_reserve_exact(capacity)?;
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
        Ok(slots)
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

    /// False if the key has a value already.
    fn put(&self, first: u64, second: u64, value: u64) -> bool {
        let (slot, 0) = self.probe(first, second) else { return false };
        slot.first.store(first, Relaxed);
        slot.second.store(second, Relaxed);
        slot.value.store(value, Release);
        true
    }
}
