//! Blocks from the engine's own pools. They have no trailer, so a map finds their owner.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;

use super::account::{self, Request};
use super::trailer::Trailer;
use super::{mode, thread};
use crate::Kind;

type Blocks = HashMap<usize, (Trailer, usize), FixedState>;

/// Address → owner and size, by kind.
static BLOCKS: [Mutex<Blocks>; 2] =
    [const { Mutex::new(HashMap::with_hasher(FixedState::with_seed(0))) }; 2];

/// Calls of `record_free` for an address that was not live, by kind.
pub(super) static UNKNOWN_FREES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// Calls of `record_alloc` for an address that was still live, by kind.
pub(super) static REPEATED_ALLOCS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

#[inline(never)]
pub(crate) fn pool_alloc(kind: Kind, address: usize, size: usize) {
    if !mode::get().is_recording() || thread::is_busy() {
        return;
    }
    // The address is in use again, so whatever was there has gone.
    if release(kind, address) {
        REPEATED_ALLOCS[kind as usize].fetch_add(1, Relaxed);
    }
    let size = size.min(isize::MAX as usize);
    let owner = account::allocated(Request { kind, size, growth: size, granted: true });
    thread::busy(|| {
        BLOCKS[kind as usize].lock().ok()?.insert(address, (Trailer::new(owner), size))
    });
}

pub(crate) fn pool_free(kind: Kind, address: usize) {
    if mode::get().is_recording() && !thread::is_busy() && !release(kind, address) {
        UNKNOWN_FREES[kind as usize].fetch_add(1, Relaxed);
    }
}

/// True if the address was live.
fn release(kind: Kind, address: usize) -> bool {
    let block = thread::busy(|| BLOCKS[kind as usize].lock().ok()?.remove(&address));
    block.inspect(|&(trailer, size)| account::freed(kind, trailer.owner(), size)).is_some()
}
