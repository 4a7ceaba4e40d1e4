//! Blocks from the engine's own pools. They have no trailer, so a map finds their owner.

use std::collections::HashMap;
use std::sync::Mutex;

use foldhash::fast::FixedState;

use super::account::{self, Request};
use super::misuse::Misuse;
use super::reserve::MOST_BYTES;
use super::trailer::Trailer;
use super::{inject, mode, thread, trouble, watch};
use crate::Kind;

type Blocks = HashMap<usize, (Trailer, usize), FixedState>;

/// Address → owner and size, by kind.
static BLOCKS: [Mutex<Blocks>; 2] =
    [const { Mutex::new(HashMap::with_hasher(FixedState::with_seed(0))) }; 2];

#[inline(never)]
pub(crate) fn pool_alloc(kind: Kind, address: usize, size: usize) {
    let size = size.min(MOST_BYTES);
    if mode::get().is_watched() {
        watch::allocated(kind, Some(address), size);
    }
    if !mode::get().is_recording() || thread::is_busy() {
        return;
    }
    if mode::get().is_injecting() {
        inject::too_late(kind, size);
    }
    // The address is in use again, so whatever was there has gone.
    if release(kind, address) {
        Misuse::RepeatedAlloc.count(kind);
    }
    let owner = account::allocated(Request { kind, size, growth: size, granted: true }, None);
    thread::busy(|| {
        let mut blocks = BLOCKS[kind as usize].lock().ok()?;
        trouble::room(blocks.try_reserve(1))?;
        blocks.insert(address, (Trailer::new(owner), size))
    });
}

pub(crate) fn pool_free(kind: Kind, address: usize) {
    if mode::get().is_watched() {
        watch::freed(kind, address);
    }
    if mode::get().is_recording() && !thread::is_busy() && !release(kind, address) {
        Misuse::UnknownFree.count(kind);
    }
}

/// True if the address was live.
fn release(kind: Kind, address: usize) -> bool {
    let block = thread::busy(|| BLOCKS[kind as usize].lock().ok()?.remove(&address));
    block.inspect(|&(trailer, size)| account::freed(kind, trailer.owner(), size)).is_some()
}
