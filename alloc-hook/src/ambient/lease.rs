//! Knowing, on any thread, whether a scope is still running.
//!
//! A scope gets a lease only if a [`Context`](crate::Context) is taken in it. The lease is a slot
//! whose number is odd while the scope runs. Slots are used again and never freed, so a stale lease
//! can always be read.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The default is no lease, which never ends. The preload library shares this layout with the program.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Lease {
    slot: Option<&'static AtomicU64>,
    number: u64,
}

/// Each has twice the slots of the one before. They take no lock once they are made.
static BLOCKS: [OnceLock<Box<[AtomicU64]>>; 26] = [const { OnceLock::new() }; _];
static FIRST_BLOCK: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];
static NEXT: AtomicUsize = AtomicUsize::new(0);

const TRIES_PER_BLOCK: usize = 8;

impl Lease {
    pub const NONE: Self = Self { slot: None, number: 0 };

    /// It allocates, through `make_block`, only if many are running at once.
    pub fn begin(make_block: impl Fn(usize) -> Box<[AtomicU64]>) -> Self {
        let take = |slot: &'static AtomicU64| {
            let was = slot.fetch_or(1, AcqRel);
            was.is_multiple_of(2).then_some(Self { slot: Some(slot), number: was + 1 })
        };
        let start = NEXT.fetch_add(1, AcqRel);
        let later = BLOCKS.iter().zip(1..).map(|(block, doublings)| {
            &**block.get_or_init(|| make_block(FIRST_BLOCK.len() << doublings))
        });
        let mut blocks = [&FIRST_BLOCK[..]].into_iter().chain(later);
        let place = |block: &[_], step: usize| start.wrapping_add(step * 7) % block.len();
        let found =
            blocks.find_map(|it| (0..TRIES_PER_BLOCK).find_map(|step| take(&it[place(it, step)])));
        found.unwrap_or_default()
    }

    #[inline(always)]
    pub fn is_none(self) -> bool {
        self.slot.is_none()
    }

    #[inline(always)]
    pub fn has_ended(self) -> bool {
        match self.slot {
            Some(slot) => slot.load(Acquire) != self.number,
            None => false,
        }
    }

    #[inline]
    pub fn end(self) {
        if let Some(slot) = self.slot {
            _ = slot.compare_exchange(self.number, self.number + 1, AcqRel, Acquire);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_ends_alone_and_for_good_however_many_run() {
        let begin = |_| Lease::begin(|count| (0..count).map(|_| AtomicU64::new(0)).collect());
        let first = Vec::from_iter((0..5000).map(begin));
        first.iter().step_by(2).for_each(|lease| lease.end());
        let second = Vec::from_iter((0..5000).map(begin));
        first.iter().step_by(2).for_each(|lease| lease.end());
        assert!(first.iter().enumerate().all(|(at, lease)| lease.has_ended() == (at % 2 == 0)));
        assert!(second.iter().all(|lease| !lease.is_none() && !lease.has_ended()));
    }
}
