//! Patching on x86-64.

mod enter;
mod relocate;

pub use enter::{WAY_IN, entrance};
pub use relocate::{JUMP_BYTES, PADDING_BYTES, jump, moved, patch_offset};

/// Makes the processor see code that was just written, as this one does by itself.
pub fn publish(_: std::ops::Range<usize>) {}
