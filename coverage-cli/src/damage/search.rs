//! Changing blocks of an input, and halving those that make a difference.
//!
//! A length is small in a valid file, so the bytes that could make it huge are zero. Those are changed
//! first, which also leaves most magic numbers alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use retry_coverage::format::damage::Edit;

/// The first byte that is written, and the others that show whether a size follows it. Zeros become
/// the largest byte that leaves a signed field positive, and other bytes one that continues a varint.
///
/// A single byte then gets smaller values, which pass a loose cap or make sense as a power of two.
const OF_ZEROS: &[[u8; 3]] = &[[0x7F, 0x3F, 0xFE], [0x11, 0x15, 0x22], [2, 3, 4]];
const OF_ALL: &[[u8; 3]] = &[[0xFF, 0xBF, 0xFE], [30, 31, 29]];

/// A part of one read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    pub chunk: usize,
    pub start: usize,
    pub end: usize,
    only_zeros: bool,
    /// Which of the bytes above it writes.
    round: usize,
}

impl Block {
    /// `bytes` are always those of its chunk. `None` if it would change nothing.
    fn trimmed(self, bytes: &[u8]) -> Option<Self> {
        let (start, last) = (self.places(bytes).next()?, self.places(bytes).next_back()?);
        Some(Self { start, end: last + 1, ..self })
    }

    fn places(self, bytes: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
        (self.start..self.end).filter(move |&at| {
            if self.only_zeros { bytes[at] == 0 } else { bytes[at] != OF_ALL[0][0] }
        })
    }

    /// None for a single byte.
    pub fn halves(self, bytes: &[u8]) -> Vec<Self> {
        let half = Some(self.places(bytes).count() / 2).filter(|&it| it > 0);
        let middle = half.and_then(|it| self.places(bytes).nth(it));
        let halves = middle.map(|at| [Self { end: at, ..self }, Self { start: at, ..self }]);
        halves.into_iter().flatten().filter_map(|it| it.trimmed(bytes)).collect()
    }

    fn rounds(self) -> &'static [[u8; 3]] {
        if self.only_zeros { OF_ZEROS } else { OF_ALL }
    }

    pub fn edits(self) -> [Edit; 3] {
        let (length, only_zeros) = ((self.end - self.start) as u64, self.only_zeros);
        self.rounds()[self.round].map(|byte| Edit::Fill { length, byte, only_zeros })
    }
}

/// What a change did, which decides how soon its halves are tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    None,
    /// No earlier trial went quite this way, or a large request may hide another.
    New,
    /// As any change under one checksum does.
    Known,
    /// Each such trial takes the whole time limit.
    Slow,
}

/// The blocks that are still to be tried, by their cost.
#[derive(Default)]
pub struct Search(BinaryHeap<Reverse<(u32, Block)>>);

impl Search {
    /// `repeats` is how many earlier chunks the same code has read.
    pub fn add(&mut self, chunk: usize, bytes: &[u8], repeats: u32) {
        for (only_zeros, cost) in [(true, 0), (false, 12)] {
            let block =
                Block { chunk, start: 0, end: bytes.len(), only_zeros, round: 0 }.trimmed(bytes);
            self.0.extend(block.map(|it| Reverse((cost + 3 * (repeats + 1).ilog2(), it))));
        }
    }

    pub fn next(&mut self) -> Option<(u32, Block)> {
        self.0.pop().map(|it| it.0)
    }

    /// A header comes first, and so does the first half.
    pub fn learn(&mut self, (cost, block): (u32, Block), bytes: &[u8], effect: Effect) {
        let step = match effect {
            Effect::None => return,
            Effect::New => 1,
            Effect::Known => 2,
            Effect::Slow => 12,
        };
        if block.end - block.start == 1 && block.round + 1 < block.rounds().len() {
            self.0.push(Reverse((cost + step + 3, Block { round: block.round + 1, ..block })));
        }
        self.0.extend((cost + step..).step_by(3).zip(block.halves(bytes)).map(Reverse));
    }

    pub fn left(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_byte_that_matters_in_a_megabyte_is_reached_in_few_trials() {
        let (bytes, mut search, mut trials) = (vec![0; 1 << 20], Search::default(), Vec::new());
        search.add(0, &bytes, 0);
        while let Some(next @ (_, block)) = search.next() {
            let matters = (block.start..block.end).contains(&200_003);
            search.learn(next, &bytes, if matters { Effect::Known } else { Effect::None });
            trials.push((block.start, block.end));
        }
        assert!(trials.contains(&(200_003, 200_004)));
        assert_eq!(trials.len(), 2 * 41 + 3);
    }

    #[test]
    fn a_block_of_zeros_leaves_out_the_bytes_around_them() {
        let (bytes, mut search) = (b"MAGI\x05\0\0\0text", Search::default());
        search.add(0, bytes, 0);
        let (_, block) = search.next().unwrap();
        assert_eq!((block.start, block.end), (5, 8));
        assert_eq!(Vec::from_iter(block.halves(bytes).iter().map(|it| it.start)), [5, 6]);
    }
}
