//! Calls from the engine that cannot be right. They are counted, and reported as warnings.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Kind;
use crate::format::journal::Note;

#[derive(Clone, Copy)]
pub enum Misuse {
    UnknownFree,
    RepeatedAlloc,
    OverRelease,
    ForeignBlock,
}

const MESSAGES: [&str; 4] = [
    "record_free was given an address that was not live",
    "record_alloc was given an address that was still live",
    "record_release was given more than its consumer had reserved",
    "a block was freed that the global allocator had not handed out, so whatever allocated it, such as a plugin or C code, is not recorded; `retry-coverage run` records that too",
];

/// By kind and misuse.
pub struct MisuseCounts([[AtomicU64; MESSAGES.len()]; 2]);

impl MisuseCounts {
    pub const fn new() -> Self {
        Self([const { [const { AtomicU64::new(0) }; _] }; 2])
    }

    pub fn count(&self, kind: Kind, misuse: Misuse) {
        self.0[kind as usize][misuse as usize].fetch_add(1, Relaxed);
    }

    pub fn notes(&self, kind: Kind) -> impl Iterator<Item = Note> {
        let counts = self.0[kind as usize].iter().map(|count| count.load(Relaxed));
        (counts.zip(MESSAGES).filter(|(count, _)| *count > 0)).map(move |(count, message)| Note {
            kind,
            incomplete: false,
            count,
            message: format!("{kind}: {message}"),
        })
    }
}
