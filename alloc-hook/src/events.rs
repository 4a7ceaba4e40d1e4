//! What an engine tells the recorder about memory that the global allocator cannot see.
//!
//! All of these do nothing while recording is off.

use crate::{Kind, recorder};

/// Records a block from a device pool, an arena or another allocator of the engine's own.
///
/// Call it on the thread that asked for the block: its scope and stack are the ones recorded.
#[inline]
pub fn record_alloc(kind: Kind, address: usize, bytes: usize) {
    recorder::pool_alloc(kind, address, bytes);
}

/// Records that a block given to [`record_alloc`] was freed. Any thread may call it.
///
/// Call it before the address can be handed out again. An unknown address is counted and
/// reported.
#[inline]
pub fn record_free(kind: Kind, address: usize) {
    recorder::pool_free(kind, address);
}
