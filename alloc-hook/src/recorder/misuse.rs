//! Calls from the engine that cannot be right. They are counted, and reported as warnings.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Kind;
use crate::data::journal::Note;

#[derive(Clone, Copy)]
pub(super) enum Misuse {
    UnknownFree,
    RepeatedAlloc,
    OverRelease,
}

const MESSAGES: [&str; 3] = [
    "record_free was given an address that was not live",
    "record_alloc was given an address that was still live",
    "record_release was given more than its consumer had reserved",
];

static COUNTS: [[AtomicU64; 3]; 2] = [const { [const { AtomicU64::new(0) }; 3] }; 2];

impl Misuse {
    pub fn count(self, kind: Kind) {
        COUNTS[kind as usize][self as usize].fetch_add(1, Relaxed);
    }
}

pub(super) fn notes(kind: Kind) -> impl Iterator<Item = Note> {
    let counts = COUNTS[kind as usize].iter().map(|count| count.load(Relaxed));
    (counts.zip(MESSAGES).filter(|(count, _)| *count > 0)).map(move |(count, message)| Note {
        kind,
        incomplete: false,
        count,
        message: format!("{kind}: {message}"),
    })
}
