//! Patching on aarch64.

mod enter;
mod relocate;

pub use enter::{WAY_IN, entrance};
pub use relocate::{JUMP_BYTES, PADDING_BYTES, jump, moved, patch_offset};

/// Makes the processor see code that was just written.
pub fn publish(code: std::ops::Range<usize>) {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: it changes no memory.
    unsafe { __clear_cache(code.start, code.end) }
}
