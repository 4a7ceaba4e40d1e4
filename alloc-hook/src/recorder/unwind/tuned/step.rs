//! How a trail's steps are stored, one to a word. `arch::follow` reads the same layout.
//!
//! The low 16 bits are the slots to move. Above them is the expected return address, without the low
//! bits that are always zero. With the top bit set, which no address reaches, the word is an end or a
//! hop, and holds a number there instead.

use super::arch::ALIGNMENT_BITS;
use crate::format::journal::NodeId;

/// Every word from this up that stops a search is an end, or a [`mark`].
pub const END: u64 = 0b10 << 62;
const HOP: u64 = 0b11 << 62;

/// Move up this many slots, and expect this address.
pub fn check(slots: u16, address: u64) -> u64 {
    address >> ALIGNMENT_BITS << 16 | u64::from(slots)
}

pub fn address_of(check: u64) -> usize {
    (check >> 16 << ALIGNMENT_BITS) as usize
}

/// Go on from the frame pointer that was saved this many bytes below the slot.
pub fn hop(bytes_below: u32) -> u64 {
    HOP | u64::from(bytes_below) << 16
}

const MARK: u64 = END | 1 << 50;

/// The frame is the marker's, and starts this many slots above. It stops a search as an end does,
/// and the trail goes on after it.
pub fn mark(slots_above: u16) -> u64 {
    MARK | u64::from(slots_above) << 16
}

#[inline(always)]
pub fn is_mark(word: u64) -> bool {
    word >> 32 == MARK >> 32
}

#[inline(always)]
pub fn marked_frame(mark: u64, slot: usize) -> usize {
    slot + 8 * (mark >> 16) as u16 as usize
}

/// The trail's stack, or zero if only the portable unwinder can go on. `has_job` says that a job
/// starts before any marker.
pub fn end(stack: NodeId, has_job: bool, is_cut: bool) -> u64 {
    END | u64::from(is_cut) << 49 | u64::from(has_job) << 48 | u64::from(stack.0) << 16
}

#[inline(always)]
pub fn has_job(end: u64) -> bool {
    end & 1 << 48 != 0
}

pub fn is_cut(end: u64) -> bool {
    end & 1 << 49 != 0
}

#[inline(always)]
pub fn stack_of(end: u64) -> NodeId {
    NodeId((end >> 16) as u32)
}
