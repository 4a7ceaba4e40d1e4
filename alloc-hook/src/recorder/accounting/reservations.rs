//! What the engine's own accounting believes, by consumer and label.

use std::collections::{BTreeMap, HashMap};

use foldhash::fast::FixedState;

use crate::ambient::NameId;

/// More than any machine has, and small enough that sums of it do not wrap.
pub const MOST_BYTES: usize = (1_u64 << 52).wrapping_sub(1) as usize;

/// The label that bytes were reserved under, or `None` inside `ignore`.
pub type Under = Option<NameId>;

/// What one consumer holds.
#[derive(Default)]
struct Shares {
    total: u128,
    /// The bytes under each label, by when that label's share began.
    by_age: BTreeMap<u64, (Under, usize)>,
    ages: HashMap<Under, u64, FixedState>,
}

pub struct Reservations(HashMap<Box<str>, Shares, FixedState>);

impl Reservations {
    pub const fn new() -> Self {
        Self(HashMap::with_hasher(FixedState::with_seed(0)))
    }

    /// Under all labels.
    pub fn held_by(&self, consumer: &str) -> usize {
        self.0.get(consumer).map_or(0, |shares| shares.total.try_into().unwrap_or(usize::MAX))
    }

    /// Returns the bytes that were added, which stop at [`MOST_BYTES`].
    pub fn add(&mut self, consumer: &str, label: Under, bytes: usize) -> usize {
        let Shares { total, by_age, ages } = self.0.entry(consumer.into()).or_default();
        let next = by_age.last_key_value().map_or(0, |(age, _)| age + 1);
        let (_, held) = by_age.entry(*ages.entry(label).or_insert(next)).or_insert((label, 0));
        let bytes = bytes.min(MOST_BYTES - *held);
        *held += bytes;
        *total += bytes as u128;
        bytes
    }

    /// Tells `taken` what comes off each label, and returns the bytes that the consumer lacked.
    ///
    /// A reservation is often dropped outside its label, so what `label` lacks comes off the
    /// others, oldest first.
    pub fn remove(
        &mut self,
        consumer: &str,
        label: Under,
        mut bytes: usize,
        mut taken: impl FnMut(Under, usize),
    ) -> usize {
        let Some(Shares { total, by_age, ages }) = self.0.get_mut(consumer) else { return bytes };
        while bytes > 0
            && let Some(age) = ages.get(&label).or(by_age.keys().next()).copied()
            && let Some((under, held)) = by_age.get_mut(&age)
        {
            let part = bytes.min(*held);
            (*held, *total, bytes) = (*held - part, *total - part as u128, bytes - part);
            taken(*under, part);
            if *held == 0 {
                ages.remove(under);
                by_age.remove(&age);
            }
        }
        if *total == 0 {
            self.0.remove(consumer);
        }
        bytes
    }
}
