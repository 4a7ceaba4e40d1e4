//! What an engine tells the recorder about memory that the global allocator cannot see.
//!
//! These do nothing while recording is off, unless a test asks for assertions or failures.

use crate::{Kind, OutOfMemory, recorder};

/// Asks whether a block may be allocated. Call it in a device pool just before it allocates, and
/// return its error as the pool's own.
///
/// It fails only under failure injection, which cannot otherwise reach such a pool.
#[inline]
pub fn check_alloc(kind: Kind, bytes: usize) -> Result<(), OutOfMemory> {
    recorder::check(kind, bytes)
}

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

/// Records that the engine's accounting has set `bytes` of HOST memory aside for a consumer.
///
/// The report shows who held memory when live bytes were furthest above reserved bytes. The
/// bytes count toward the label of the calling code.
#[inline]
pub fn record_reserve(consumer: &str, bytes: usize) {
    recorder::reserve(Kind::Host, consumer, bytes);
}

/// Records that a consumer gave back bytes from [`record_reserve`]. Any thread may call it.
///
/// A release of more than the consumer holds is counted and reported.
#[inline]
pub fn record_release(consumer: &str, bytes: usize) {
    recorder::release(Kind::Host, consumer, bytes);
}

/// The HOST bytes that are allocated and not yet freed, or zero while recording is off.
///
/// It takes no lock. It is exact for the calling thread, and each other busy thread may be up
/// to 32 KiB ahead or behind.
#[inline]
pub fn live_bytes() -> usize {
    recorder::live_bytes()
}
