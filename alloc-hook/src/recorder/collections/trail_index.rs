//! Where the tuned unwinder's trails are kept, and the index from a branching point to its trail.
//!
//! A lookup is bound by cache misses. So an index slot is one word, the exact key stands in
//! front of the trail, whose line is read anyway, and trails lie in the order that they were
//! first seen, which is the order in which a program tends to meet them again.

use std::collections::TryReserveError;
use std::ptr;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicPtr, AtomicU64, Mutex, unsync_load};

/// The place in a trail where a check failed, and the address found there instead.
#[derive(Clone, Copy)]
pub struct Branch {
    pub place: u64,
    pub address: u64,
}

/// Past this many words, new stacks are walked each time instead of kept.
const MOST_WORDS: usize = 64 << 20;
const KEY_WORDS: usize = 2;
const KEY_BYTES: usize = KEY_WORDS * size_of::<AtomicU64>();

/// A power of two of slots, at most half of them used. A slot is zero, or a trail's address
/// above 16 bits of its hash.
struct Slots(&'static [AtomicU64]);

struct Arena {
    unused: &'static [AtomicU64],
    words: usize,
    trails: usize,
}

/// A trail is known by the address of its first word, and zero stands for none.
pub struct TrailIndex<const FIRST_CAPACITY: usize = 256> {
    /// The trail that every search starts on. No branch leads to it.
    root: AtomicPtr<AtomicU64>,
    /// Outgrown slots are leaked, as a reader may still be in them.
    slots: AtomicPtr<Slots>,
    /// Writers hold this lock.
    arena: Mutex<Arena>,
}

impl<const FIRST_CAPACITY: usize> TrailIndex<FIRST_CAPACITY> {
    pub const fn new() -> Self {
        Self {
            root: AtomicPtr::new(ptr::null_mut()),
            slots: AtomicPtr::new(ptr::null_mut()),
            arena: Mutex::new(Arena { unused: &[], words: 0, trails: 0 }),
        }
    }

    #[inline(always)]
    pub fn root(&self) -> usize {
        self.root.load(Acquire) as usize
    }

    #[inline(always)]
    fn slots(&self) -> &'static [AtomicU64] {
        match self.slots.load(Acquire) {
            none if none as usize == 0 => &[],
            // SAFETY: the pointer is from a leaked box, published once its slots were filled.
            slots => unsafe { (*slots).0 },
        }
    }

    /// The trail that goes on from a branch.
    #[inline(always)]
    pub fn get(&self, branch: Branch) -> usize {
        let (slots @ [_, ..], hash) = (self.slots(), branch.hash()) else { return 0 };
        let mut index = (hash >> 22) as usize;
        loop {
            let slot = slots[index & (slots.len() - 1)].load(Acquire);
            if slot == 0 {
                return 0;
            }
            if slot as u16 == hash as u16 {
                // SAFETY: the slot is used.
                let known = unsafe { Branch::of(slot) };
                if known.place == branch.place && known.address == branch.address {
                    return (slot >> 16) as usize;
                }
            }
            index += 1;
        }
    }

    /// Adds the trail of a branch, or for `None` the root, unless another thread was first.
    pub fn insert(
        &self,
        branch: Option<Branch>,
        steps: impl Iterator<Item = u64> + Clone,
    ) -> Result<(), TryReserveError> {
        let mut arena = self.arena.lock().unwrap_or_else(PoisonError::into_inner);
        if branch.map_or_else(|| self.root(), |branch| self.get(branch)) != 0 {
            return Ok(());
        }
        let key = branch.into_iter().flat_map(|branch| [branch.place, branch.address]);
        let Some(words) = arena.store(key.chain(steps), 8 * FIRST_CAPACITY)? else { return Ok(()) };
        let Some(branch) = branch else {
            self.root.store(words.as_ptr().cast_mut(), Release);
            return Ok(());
        };
        arena.trails += 1;
        if arena.trails * 2 > self.slots().len() {
            self.grow()?;
        }
        branch.put(self.slots(), (words.as_ptr().expose_provenance() + KEY_BYTES) as u64);
        Ok(())
    }

    /// Keeps words that no branch leads to. Empty if there is no room.
    pub fn keep(
        &self,
        words: impl Iterator<Item = u64> + Clone,
    ) -> Result<&'static [AtomicU64], TryReserveError> {
        let mut arena = self.arena.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(arena.store(words, 8 * FIRST_CAPACITY)?.unwrap_or_default())
    }

    fn grow(&self) -> Result<(), TryReserveError> {
        let larger = zeroes((self.slots().len() * 2).max(FIRST_CAPACITY))?;
        let used = self.slots().iter().map(|slot| slot.load(Relaxed)).filter(|&slot| slot != 0);
        // SAFETY: those slots are used.
        used.for_each(|slot| unsafe { Branch::of(slot) }.put(larger, slot >> 16));
        self.slots.store(Box::leak(Box::new(Slots(larger))), Release);
        Ok(())
    }
}

impl Arena {
    /// `None` once the arena is full. It grows by at least `least_growth` words at a time.
    fn store(
        &mut self,
        values: impl Iterator<Item = u64> + Clone,
        least_growth: usize,
    ) -> Result<Option<&'static [AtomicU64]>, TryReserveError> {
        let length = values.clone().count();
        if self.unused.len() < length {
            if self.words >= MOST_WORDS {
                return Ok(None);
            }
            self.unused = zeroes(self.words.clamp(least_growth, 128 << 10).max(length))?;
            self.words += self.unused.len();
        }
        let words;
        (words, self.unused) = self.unused.split_at(length);
        words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        Ok(Some(words))
    }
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
        let key = ((slot >> 16) as usize - KEY_BYTES) as *const [AtomicU64; KEY_WORDS];
        // SAFETY: the words in front of a trail are its branch, stored once, before the slot was.
        unsafe { Self { place: unsync_load(&(*key)[0]), address: unsync_load(&(*key)[1]) } }
    }

    fn put(self, slots: &[AtomicU64], trail: u64) {
        let mut probes =
            ((self.hash() >> 22) as usize..).map(|index| &slots[index & (slots.len() - 1)]);
        if let Some(empty) = probes.find(|slot| slot.load(Relaxed) == 0) {
            empty.store(trail << 16 | u64::from(self.hash() as u16), Release);
        }
    }
}

fn zeroes(length: usize) -> Result<&'static [AtomicU64], TryReserveError> {
    let mut words = Vec::new();
    words.try_reserve_exact(length)?;
    words.resize_with(length, AtomicU64::default);
    Ok(words.leak())
}
