//! Collections that any thread reads without a lock. Nothing is ever removed from one or freed.
//!
//! They are written here because they must take no lock that allocates, register no thread-local
//! destructor and start as constants. The usual concurrent maps each break one of those rules.
//! `tests/collections_model.rs` checks these files under every schedule, with loom.
//!
//! Adding to one allocates, so the recorder does that under its reentrancy guard.

#![allow(unsafe_code)]

mod append_map;
mod sparse_array;
mod sync;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod trail_index;

pub use append_map::AppendMap;
pub use sparse_array::{CHUNK, SparseArray};
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use trail_index::{Branch, TrailIndex};
