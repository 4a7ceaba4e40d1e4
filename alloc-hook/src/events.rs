//! What an engine tells the recorder about memory that the global allocator cannot see.
//!
//! These do nothing while recording is off, unless a test asks for assertions or failures.

use crate::preloaded::{Reservation, Source};
use crate::{Kind, OutOfMemory, dispatch};

/// Asks whether a block may be allocated. Call it in a device pool just before it allocates, and
/// return its error as the pool's own.
///
/// It fails only under failure injection or a memory limit, which cannot otherwise reach such a pool.
#[inline]
pub fn check_alloc(kind: Kind, bytes: usize) -> Result<(), OutOfMemory> {
    dispatch::check(Source::Engine, kind, bytes)
}

/// Records a block from a device pool, an arena or another allocator of the engine's own.
///
/// Call it on the thread that asked for the block: its scope and stack are the ones recorded.
#[inline]
pub fn record_alloc(kind: Kind, address: usize, bytes: usize) {
    dispatch::record_alloc(kind, address, bytes);
}

/// Records that a block given to [`record_alloc`] was freed. Any thread may call it.
///
/// Call it before the address can be handed out again. An unknown address is counted and
/// reported.
#[inline]
pub fn record_free(kind: Kind, address: usize) {
    dispatch::record_free(kind, address);
}

/// Records that the engine's accounting has set `bytes` of HOST memory aside for a consumer.
///
/// The report shows who held memory when live bytes were furthest above reserved bytes. The
/// bytes count toward the label of the calling code.
#[inline]
pub fn record_reserve(consumer: &str, bytes: usize) {
    record_reserve_in(Kind::Host, consumer, bytes);
}

/// [`record_reserve`] for either kind of memory. Each kind has its own reservations and gap.
#[inline]
pub fn record_reserve_in(kind: Kind, consumer: &str, bytes: usize) {
    dispatch::reservation(Reservation::Reserve, kind, consumer, bytes);
}

/// Records that a consumer gave back bytes from [`record_reserve`]. Any thread may call it.
///
/// A release of more than the consumer holds is counted and reported.
#[inline]
pub fn record_release(consumer: &str, bytes: usize) {
    record_release_in(Kind::Host, consumer, bytes);
}

/// [`record_release`] for bytes from [`record_reserve_in`].
#[inline]
pub fn record_release_in(kind: Kind, consumer: &str, bytes: usize) {
    dispatch::reservation(Reservation::Release, kind, consumer, bytes);
}

/// Records that a consumer now has `bytes` of HOST memory set aside, for an engine that reports
/// its usage as a level and not as changes.
///
/// It is [`record_reserve`] or [`record_release`] of the difference from what the consumer had,
/// and can be mixed with them. Set the level to zero when the consumer ends.
#[inline]
pub fn set_reserved(consumer: &str, bytes: usize) {
    set_reserved_in(Kind::Host, consumer, bytes);
}

/// [`set_reserved`] for either kind of memory.
#[inline]
pub fn set_reserved_in(kind: Kind, consumer: &str, bytes: usize) {
    dispatch::reservation(Reservation::Set, kind, consumer, bytes);
}

/// The HOST bytes that are allocated and not yet freed, or zero while recording is off.
///
/// It takes no lock. It is exact for the calling thread, and each other thread may be up to
/// 32 KiB ahead or behind.
#[inline]
pub fn live_bytes() -> usize {
    dispatch::live_bytes()
}

/// Offers bytes that come from no file, such as a network message, to `retry-coverage damage`.
///
/// Call it before they are parsed. Under that command it may change them, and otherwise it does nothing.
#[inline]
pub fn mark_input(bytes: &mut [u8]) {
    if let Some(calls) = crate::preloaded::calls() {
        calls.mark(bytes);
    }
}
