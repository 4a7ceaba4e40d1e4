//! From the running code to the key of its stack.
//!
//! The tuned unwinder is asked first, on the processors that have one. The portable unwinder takes
//! whatever that cannot walk.

mod entries;
mod jobs;
mod portable;
mod side_stack;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "no_tuned.rs")]
mod tuned;

#[cfg(retry_coverage_preload)]
pub use entries::{Unmarked, replace_unmarked, unmarked};
pub use portable::{interrupted_addresses, return_addresses};
pub use tuned::{choose, forget_last_stack, notes};

use super::registry::{self, KeyId, Tag};
use super::runtime::guard;
use super::runtime::mode::{self, Restart};

/// The most frames kept of one stack. Outer ones are replaced by a mark.
const MOST_FRAMES: usize = 1024;

/// Forgets what a forked child's parent had learned.
pub fn renew(restart: &Restart) {
    tuned::renew(restart);
    jobs::renew(restart);
    side_stack::renew(restart);
}

/// `None` also if the thread's state, and so the tag, was stale. That state is then put right.
#[inline(always)]
pub fn current_key(tag: Tag) -> Option<KeyId> {
    tuned::current_key(tag).unwrap_or_else(|| portable_key(tag))
}

#[inline(never)]
fn portable_key(tag: Tag) -> Option<KeyId> {
    let stack = portable::Stack::current()?;
    stack.settle().then_some(())?;
    registry::stack_key(portable::number(&stack.addresses)?, tag)
}

/// Makes the thread's state that of the running code.
#[inline]
pub fn settle() {
    // The entries are the library's then, and only its unwinder knows their frames.
    if let Some(calls) = crate::preloaded::calls() {
        return (calls.settle)();
    }
    let mode = mode::get();
    if (mode.is_recording() || mode.is_tracked())
        && entries::may_be_stale()
        && !guard::is_set()
        && !(mode.is_recording() && tuned::settle())
    {
        portable::Stack::current().map(|stack| stack.settle());
    }
}

/// [`settle`], for a caller that is outside every allocation and may make an entry.
#[inline]
pub fn settle_for_entry() {
    entries::note_own_stack();
    settle();
}
