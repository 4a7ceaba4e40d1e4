//! Telling the probes and the accounting of a block that is known by its address.

use crate::Kind;
use crate::format::entry_section;
use crate::recorder::accounting::{self, MOST_BYTES, is_counted};
use crate::recorder::lifecycle;
use crate::recorder::probes::{refusal, tracking};
use crate::recorder::runtime::mode;

/// A request, with no address if it failed.
#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub fn add(kind: Kind, address: Option<usize>, size: usize) {
    lifecycle::resume();
    let size = size.min(MOST_BYTES);
    if mode::get().is_tracked() {
        tracking::allocated(kind, address, size);
    }
    if !is_counted() {
        return;
    }
    accounting::add_block(kind, address, size);
    refusal::block_added(kind, size);
}

/// The block's size, if the address was live.
pub fn release(kind: Kind, address: usize) -> Option<usize> {
    if mode::get().is_tracked() {
        tracking::freed(kind, address);
    }
    is_counted().then(|| accounting::remove_block(kind, address))?
}

/// Takes a live block out of the figures as if it had never been allocated.
#[cfg(any(feature = "cuda", retry_coverage_preload))]
pub fn retract(kind: Kind, address: usize) {
    if mode::get().is_tracked() {
        tracking::freed(kind, address);
    }
    accounting::retract_block(kind, address);
}
