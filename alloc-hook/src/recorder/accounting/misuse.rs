//! Calls from the engine that cannot be right. They are counted, and reported.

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
    AbsurdSize,
    #[allow(dead_code, reason = "only a patched pool has it")]
    HiddenByPool,
}

impl Misuse {
    /// Those from here on make the data incomplete.
    const FIRST_LOSS: usize = Self::AbsurdSize as usize;

    pub fn is_loss(self) -> bool {
        self as usize >= Self::FIRST_LOSS
    }
}

const MESSAGES: [&str; 6] = [
    "record_free was given an address that was not live",
    "record_alloc was given an address that was still live",
    "record_release was given more than its consumer had reserved",
    "a block was freed that the global allocator had not handed out, so whatever allocated it, such as a plugin or C code, is not recorded; `retry-coverage run` records that too",
    "a pool granted 16 TiB or more, so `size` under [[allocator]] likely marks the wrong argument; count `this`, and a struct that is returned",
    "a pool's `allocate` took 1 MiB or more from malloc beside its block, as a spill does, and that is not recorded; under [[allocator]], name a function that only allocates",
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
        let seen = counts.zip(MESSAGES).enumerate().filter(|(_, (count, _))| *count > 0);
        seen.map(move |(misuse, (count, message))| Note {
            kind,
            incomplete: misuse >= Misuse::FIRST_LOSS,
            count,
            message: format!("{kind}: {message}"),
        })
    }
}
