//! Where trails are kept, and the index from a branching point to its trail.
//!
//! A lookup is bound by cache misses. So an index slot is one word, the exact key stands in
//! front of the trail, whose line is read anyway, and trails lie in the order that they were
//! first seen, which is the order in which a program tends to meet them again.

#![allow(unsafe_code)]

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::recorder::trouble;

/// The place in a trail where a check failed, and the address found there instead.
#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub place: u64,
    pub address: u64,
}

/// Past this many words, new stacks are walked each time instead of kept.
const MOST_WORDS: usize = 64 << 20;
const KEY_WORDS: usize = 2;

/// A power of two of slots, at most half of them used. A slot is zero, or a trail's address
/// above 16 bits of its hash.
struct Index(&'static [AtomicU64]);

static NO_SLOTS: [AtomicU64; 1] = [AtomicU64::new(0)];
static EMPTY: Index = Index(&NO_SLOTS);
/// An outgrown index is leaked, as a reader may still be in it.
static INDEX: AtomicPtr<Index> = AtomicPtr::new((&raw const EMPTY).cast_mut());

struct Arena {
    unused: &'static [AtomicU64],
    words: usize,
    trails: usize,
}

/// Only taken under the store's lock.
static ARENA: Mutex<Arena> = Mutex::new(Arena { unused: &[], words: 0, trails: 0 });

#[inline(always)]
fn slots() -> &'static [AtomicU64] {
    // SAFETY: the pointer is to a static or a leaked index, published once it was filled.
    unsafe { (*INDEX.load(Acquire)).0 }
}

impl Branch {
    #[inline(always)]
    fn hash(self) -> u64 {
        ((self.place << 20 ^ self.address).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16)
            ^ self.place >> 3
    }

    /// # Safety
    /// `slot` is from an index, and not zero.
    #[inline(always)]
    unsafe fn of(slot: u64) -> Self {
        // SAFETY: the two words in front of a trail are its branch, and never change.
        let [place, address] =
            unsafe { *(((slot >> 16) as usize - 8 * KEY_WORDS) as *const [u64; KEY_WORDS]) };
        Self { place, address }
    }

    /// The address of the trail that goes on from here, or zero.
    #[inline(always)]
    pub fn trail(self) -> usize {
        let (slots, hash) = (slots(), self.hash());
        let mut index = (hash >> 22) as usize;
        loop {
            let slot = slots[index & (slots.len() - 1)].load(Acquire);
            if slot == 0 {
                return 0;
            }
            if slot as u16 == hash as u16 {
                // SAFETY: the slot is used.
                let known = unsafe { Self::of(slot) };
                if known.place == self.place && known.address == self.address {
                    return (slot >> 16) as usize;
                }
            }
            index += 1;
        }
    }

    /// Adds the trail for a branch that has none, and returns its address.
    pub fn lay(self, steps: impl Iterator<Item = u64> + Clone) -> Option<usize> {
        let (mut arena, length) = (ARENA.lock().ok()?, KEY_WORDS + steps.clone().count());
        if arena.unused.len() < length {
            (arena.words < MOST_WORDS).then_some(())?;
            arena.unused = zeroes(arena.words.clamp(2 << 10, 128 << 10).max(length))?;
            arena.words += arena.unused.len();
        }
        let words;
        (words, arena.unused) = arena.unused.split_at(length);
        words
            .iter()
            .zip([self.place, self.address].into_iter().chain(steps))
            .for_each(|(word, value)| word.store(value, Relaxed));

        arena.trails += 1;
        if arena.trails * 2 > slots().len() {
            let larger = zeroes((slots().len() * 2).max(256))?;
            let used = slots().iter().map(|slot| slot.load(Relaxed)).filter(|&slot| slot != 0);
            // SAFETY: those slots are used.
            used.for_each(|slot| unsafe { Self::of(slot) }.put(larger, slot >> 16));
            INDEX.store(Box::leak(Box::new(Index(larger))), Release);
        }
        let trail = words.as_ptr().expose_provenance() + 8 * KEY_WORDS;
        self.put(slots(), trail as u64);
        Some(trail)
    }

    fn put(self, slots: &[AtomicU64], trail: u64) {
        let mut probes =
            ((self.hash() >> 22) as usize..).map(|index| &slots[index & (slots.len() - 1)]);
        if let Some(empty) = probes.find(|slot| slot.load(Relaxed) == 0) {
            empty.store(trail << 16 | u64::from(self.hash() as u16), Release);
        }
    }
}

fn zeroes(length: usize) -> Option<&'static [AtomicU64]> {
    let mut words = Vec::new();
    trouble::room(words.try_reserve_exact(length))?;
    words.resize_with(length, AtomicU64::default);
    Some(words.leak())
}
