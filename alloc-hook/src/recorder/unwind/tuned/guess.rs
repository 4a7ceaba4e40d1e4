//! Guessing the next stack from the last one.
//!
//! A search branches several times, and each branch is a misprediction and a wait for the index. But
//! programs run in loops, so a stack is usually followed by the same one as last time. Each stack
//! therefore also has its whole trail in one piece, and after it a link to that of its successor.
//! A guess is checked address by address like any trail, so a wrong one only costs time.
//! Guessing takes a third off the added cost of a simple loop, and doubles the memory of trails.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The address of a whole trail, with [`TRUSTED`] set once it has followed twice.
pub type Link = AtomicU64;

const TRUSTED: u64 = 1;
/// Only one miss in this many changes a link, so that threads do not fight over its cache line.
const PATIENCE: u8 = 4;

struct Last {
    link: Cell<Option<&'static Link>>,
    misses: Cell<u8>,
}

thread_local! {
    // Constant and without a destructor, so it works in every thread-local's `Drop`.
    static LAST: Last = const { Last { link: Cell::new(None), misses: Cell::new(0) } };
}

pub fn forget_last_stack() {
    LAST.with(|last| last.link.set(None));
}

/// The whole trail that is expected next.
#[inline(always)]
pub fn expected() -> Option<usize> {
    let word = LAST.with(|last| last.link.get())?.load(Acquire);
    (word & TRUSTED != 0).then_some((word ^ TRUSTED) as usize)
}

/// The guess was right, and `link` is that stack's.
#[inline(always)]
pub fn hit(link: &'static Link) {
    LAST.with(|last| last.link.set(Some(link)));
}

/// A search found the stack that has this whole trail and this link.
#[inline(always)]
pub fn missed(whole: u64, link: &'static Link) {
    LAST.with(|last| {
        // An odd stride visits every byte, in an order that no loop of the program's keeps step with.
        let misses = last.misses.get().wrapping_add(157);
        last.misses.set(misses);
        if let Some(earlier) = last.link.replace(Some(link)).filter(|_| misses < u8::MAX / PATIENCE)
        {
            earlier.store(whole | u64::from(earlier.load(Relaxed) == whole), Release);
        }
    });
}
