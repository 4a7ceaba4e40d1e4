//! Following trails along the running code's stack.

use std::ptr;
use std::sync::atomic::AtomicU64;

use super::{arch, step};
use crate::recorder::collections::{Branch, TrailIndex};

/// The word after a trail's end: the key that its stack last had, below that key's tag.
pub type Memo = AtomicU64;

#[derive(Clone, Copy)]
pub struct End {
    pub word: u64,
    pub memo: &'static Memo,
    /// The slot of the outermost return address.
    pub last: usize,
    /// The frame of the innermost marker, or zero.
    pub marker: usize,
}

impl End {
    /// The address of a word after the memo.
    #[inline(always)]
    pub fn after_memo(self, words: usize) -> usize {
        ptr::from_ref(self.memo).addr() + words * size_of::<Memo>()
    }
}

pub enum Found {
    End(End),
    /// No trail goes on from the address in `slot`.
    NewBranch {
        branch: Branch,
        slot: usize,
    },
    /// There is no trail at all yet.
    NoRoot,
}

/// # Safety
/// `start` is from [`arch::with_start`], on this thread, as for every `start` below.
#[inline(always)]
pub unsafe fn search(trails: &TrailIndex, start: usize) -> Found {
    // SAFETY: the caller's promise.
    unsafe { search_from(trails.root(), start, |branch| trails.get(branch)) }
}

/// `next` gives the trail that goes on from a branch.
#[inline(always)]
pub unsafe fn search_from(mut trail: usize, start: usize, next: impl Fn(Branch) -> usize) -> Found {
    let (mut from, mut marker) = (start, 0);
    if trail == 0 {
        return Found::NoRoot;
    }
    loop {
        // SAFETY: the root leads on from the start, and a branch from its address.
        let (place, word, slot, address) = unsafe { arch::follow(trail, from) };
        if step::is_mark(word) {
            if marker == 0 {
                marker = step::marked_frame(word, slot);
            }
            (trail, from) = (place, slot);
            continue;
        }
        if word >= step::END {
            // SAFETY: trails are never freed, and a memo follows each end.
            let memo = unsafe { &*(place as *const Memo) };
            return Found::End(End { word, memo, last: slot, marker });
        }
        let branch = Branch { place: place as u64, address };
        (trail, from) = (next(branch), slot);
        if trail == 0 {
            return Found::NewBranch { branch, slot };
        }
    }
}
