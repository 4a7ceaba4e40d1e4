//! From "here" to the key of the calling thread's stack.

#[cfg(target_arch = "x86_64")]
#[path = "x86_64.rs"]
mod arch;
mod portable;
#[cfg(target_arch = "x86_64")]
mod rules;
#[cfg(target_arch = "x86_64")]
mod trails;
#[cfg(target_arch = "x86_64")]
mod tuned;

pub(super) use portable::{is_in_signal_handler, return_addresses};

use super::store::{self, KeyId};
use crate::Kind;
use crate::ambient::NameId;
use crate::data::journal::Subject;

/// The most frames kept of one stack. Outer ones are replaced by a mark.
const MOST_FRAMES: usize = 1024;

/// The values of `RETRY_COVERAGE_UNWINDER`.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Unwinder {
    Tuned,
    Portable,
    /// Both, on every allocation, with the data marked incomplete if they ever differ.
    Verify,
}

#[inline(always)]
pub(super) fn current_key(kind: Kind, label: NameId) -> Option<KeyId> {
    #[cfg(target_arch = "x86_64")]
    if let key @ Some(_) = tuned::current_key(kind, label) {
        return key;
    }
    portable_key(kind, label)
}

#[inline(never)]
fn portable_key(kind: Kind, label: NameId) -> Option<KeyId> {
    store::key(kind, Subject::Stack(portable::stack(&mut portable::addresses()?)?), label)
}

#[cfg(target_arch = "x86_64")]
pub(super) use tuned::{choose, notes};

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn choose(_: Unwinder) {}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn notes() -> Vec<crate::data::journal::Note> {
    Vec::new()
}
