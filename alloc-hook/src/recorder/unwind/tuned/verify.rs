//! The tally of `RETRY_COVERAGE_UNWINDER=verify`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Kind;
use crate::format::journal::Note;

/// Whether each outcome makes the data incomplete, and its message.
const OUTCOMES: [(bool, &str); 3] = [
    (false, "verify: the two unwinders agreed"),
    (
        true,
        "verify: the two unwinders differed; set RETRY_COVERAGE_UNWINDER=portable, and please report this",
    ),
    (false, "verify: a stack was left to the portable unwinder"),
];

pub struct Comparisons([AtomicU64; OUTCOMES.len()]);

impl Comparisons {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }

    /// `None` for a stack that only one unwinder could walk.
    pub fn count(&self, differed: Option<bool>) {
        self.0[differed.map_or(2, usize::from)].fetch_add(1, Relaxed);
    }

    pub fn notes(&self) -> Vec<Note> {
        let note = |(count, (incomplete, message)): (&AtomicU64, (bool, &str))| Note {
            kind: Kind::Host,
            incomplete,
            count: count.load(Relaxed),
            message: message.into(),
        };
        self.0.iter().zip(OUTCOMES).map(note).filter(|note| note.count > 0).collect()
    }
}
