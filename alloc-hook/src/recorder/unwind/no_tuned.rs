//! Takes the tuned unwinder's place on a processor that has no file in `tuned/arch`.

use crate::format::journal::Note;
use crate::recorder::registry::{KeyId, Tag};
use crate::recorder::runtime::mode::Restart;
use crate::recorder::runtime::settings::Unwinder;

pub fn choose(_: Unwinder) {}

pub fn renew(_: &Restart) {}

pub fn forget_last_stack() {}

#[inline(always)]
pub fn current_key(_: Tag) -> Option<Option<KeyId>> {
    None
}

pub fn settle() -> bool {
    false
}

pub fn notes() -> Vec<Note> {
    Vec::new()
}
