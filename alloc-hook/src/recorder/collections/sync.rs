//! The collections' atomics and lock. The model checker puts its own in their place.

pub use std::sync::Mutex;
pub use std::sync::atomic::{AtomicPtr, AtomicU64};

/// A plain load, which unlike an atomic one is no function call in a build without optimisation.
///
/// # Safety
/// The word is live, and every store to it happened before this call.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub unsafe fn unsync_load(word: *const AtomicU64) -> u64 {
    // SAFETY: the two types have one layout, and nothing races with the read.
    unsafe { *(word as *const u64) }
}
