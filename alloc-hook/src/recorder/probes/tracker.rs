//! What one tracker has seen of its closure's allocations.

use foldhash::HashMap;

use crate::ambient::TrackerId;
use crate::{Cause, Kind};

/// Return addresses, innermost first.
pub type RawStack = Box<[usize]>;

#[derive(Clone, Copy)]
pub enum Rule {
    UncoveredAbove(usize),
    HeldAbove(usize),
    /// Lets `after` fallible requests pass, and fails the next `count`. To force a retry or a
    /// split, it takes only those in a scope that can do that.
    Fail {
        cause: Cause,
        after: usize,
        count: usize,
    },
}

/// Whose requests a tracker sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The calling thread's, and those of whatever is handed its `Context`.
    Context,
    Process,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: usize,
    pub largest: usize,
    pub held: usize,
    /// What was held when the total was above the rule's limit, and within 1% of its peak.
    pub held_at_peak: usize,
}

#[derive(Default)]
pub struct Seen {
    pub stacks: HashMap<RawStack, usize>,
    pub tallies: Vec<Tally>,
    pub peak: usize,
    /// The requests that a [`Rule::Fail`] has passed or failed.
    pub fallible: usize,
}

pub struct Tracker {
    pub id: TrackerId,
    pub rule: Rule,
    pub reach: Reach,
    pub seen: Seen,
    /// Address → tally and size.
    pub blocks: HashMap<(Kind, usize), (usize, usize)>,
    held: usize,
    noted_peak: usize,
}

impl Tracker {
    pub fn new(id: TrackerId, rule: Rule, reach: Reach) -> Self {
        let (seen, blocks) = Default::default();
        Self { id, rule, reach, seen, blocks, held: 0, noted_peak: 0 }
    }

    pub fn add(&mut self, stack: &RawStack, block: Option<(Kind, usize)>, size: usize) {
        let Seen { stacks, tallies, .. } = &mut self.seen;
        let index = *stacks.entry(stack.clone()).or_insert_with(|| {
            tallies.push(Tally::default());
            tallies.len() - 1
        });
        let tally = &mut tallies[index];
        (tally.count, tally.largest) = (tally.count + 1, tally.largest.max(size));
        if let (Some(block), Rule::HeldAbove(_)) = (block, self.rule) {
            self.remove(block);
            self.blocks.insert(block, (index, size));
            self.seen.tallies[index].held += size;
            self.held += size;
            self.seen.peak = self.seen.peak.max(self.held);
        }
    }

    pub fn remove(&mut self, block: (Kind, usize)) {
        if let Some(entry) = self.blocks.remove(&block) {
            self.subtract(entry);
        }
    }

    pub fn subtract(&mut self, (index, size): (usize, usize)) {
        self.note_peak();
        self.seen.tallies[index].held -= size;
        self.held -= size;
    }

    pub fn note_peak(&mut self) {
        if matches!(self.rule, Rule::HeldAbove(most) if self.held > most.max(self.noted_peak + self.noted_peak / 100))
        {
            self.noted_peak = self.held;
            self.seen.tallies.iter_mut().for_each(|tally| tally.held_at_peak = tally.held);
        }
    }
}
