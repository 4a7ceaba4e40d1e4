//! Blocks from the engine's own pools. They have no trailer, so a map finds their owner.

use std::collections::HashMap;
use std::sync::Mutex;

use foldhash::fast::FixedState;

use super::account::{self, Request};
use super::misuse::Misuse;
use super::reserve::MOST_BYTES;
use super::trailer::Trailer;
use super::{cuda, inject, mode, thread, trouble, watch};
use crate::Kind;

type Blocks = HashMap<usize, (Trailer, usize), FixedState>;

/// Address → owner and size, by kind.
static BLOCKS: [Mutex<Blocks>; 2] =
    [const { Mutex::new(HashMap::with_hasher(FixedState::with_seed(0))) }; 2];

#[inline(never)]
pub(crate) fn pool_alloc(kind: Kind, address: usize, size: usize) {
    if mode::get().is_recording() && !thread::is_busy() {
        cuda::hand_over(address);
        // The address is in use again, so whatever was there has gone.
        if forget(kind, address) {
            Misuse::RepeatedAlloc.count(kind);
        }
    }
    add(kind, Some(address), size);
}

pub(crate) fn pool_free(kind: Kind, address: usize) {
    if !release(kind, address) && mode::get().is_recording() && !thread::is_busy() {
        Misuse::UnknownFree.count(kind);
    }
}

/// A request that CUDA made, with no address if it failed. Destroying a context frees its blocks
/// unseen, so an address that comes again is no misuse.
#[cfg(feature = "cuda")]
#[inline(never)]
pub(super) fn captured(kind: Kind, address: Option<usize>, size: usize) {
    address.map(|address| release(kind, address));
    add(kind, address, size);
}

/// Takes a live block off the books as if it had never been allocated.
#[cfg(feature = "cuda")]
pub(super) fn retract(kind: Kind, address: usize) -> Option<()> {
    if mode::get().is_watched() {
        watch::freed(kind, address);
    }
    let (trailer, size) = take(kind, address)?;
    account::retracted(kind, trailer.owner()?, size)
}

#[inline(always)]
fn add(kind: Kind, address: Option<usize>, size: usize) {
    let size = size.min(MOST_BYTES);
    if mode::get().is_watched() {
        watch::allocated(kind, address, size);
    }
    if !mode::get().is_recording() || thread::is_busy() {
        return;
    }
    if mode::get().is_injecting() {
        inject::too_late(kind, size);
    }
    let owner =
        account::allocated(Request { kind, size, growth: size, granted: address.is_some() }, None);
    thread::busy(|| {
        let mut blocks = BLOCKS[kind as usize].lock().ok()?;
        trouble::room(blocks.try_reserve(1))?;
        blocks.insert(address?, (Trailer::new(owner), size))
    });
}

/// True if the address was live.
pub(super) fn release(kind: Kind, address: usize) -> bool {
    if mode::get().is_watched() {
        watch::freed(kind, address);
    }
    mode::get().is_recording() && !thread::is_busy() && forget(kind, address)
}

fn forget(kind: Kind, address: usize) -> bool {
    take(kind, address)
        .inspect(|&(trailer, size)| account::freed(kind, trailer.owner(), size))
        .is_some()
}

fn take(kind: Kind, address: usize) -> Option<(Trailer, usize)> {
    thread::busy(|| BLOCKS[kind as usize].lock().ok()?.remove(&address))
}
