//! The calls of an engine's own pool, which is watched and never refused.

use std::cell::Cell;

use super::super::malloc::{UNCHARGED, Uncharged};
use crate::Kind;
use crate::ambient::Ambient;
use crate::recorder::accounting::{Misuse, is_counted, members, misused};
use crate::recorder::entry::{blocks, external};

/// More than any pool grants, and less than most addresses.
const ABSURD: usize = 1 << 44;
/// What a HOST pool may take for its own books in one call.
const BOOKS_BYTES: usize = 1 << 20;

thread_local! {
    /// A DEVICE pool is not muted, since what it takes from the heap is no part of its blocks.
    static IS_IN_DEVICE_POOL: Cell<bool> = const { Cell::new(false) };
}

/// A block that was taken out of the figures.
#[derive(Clone, Copy)]
pub struct Released {
    address: usize,
    size: usize,
    group: Option<usize>,
}

/// False if the call is made for another one, which will have the block.
pub fn enter(kind: Kind) -> bool {
    UNCHARGED.set(Uncharged::NONE);
    kind == Kind::Host || !IS_IN_DEVICE_POOL.replace(true)
}

pub fn leave() {
    IS_IN_DEVICE_POOL.set(false);
}

pub fn release(kind: Kind, address: usize) -> Option<Released> {
    let size = blocks::release(kind, address);
    // A call that is made for another may have the same block, or one that was never recorded.
    if size.is_none() && !Ambient::is_muted() && !IS_IN_DEVICE_POOL.get() {
        misused(kind, Misuse::UnknownFree);
    }
    Some(Released { address, size: size?, group: members(kind).leave(address) })
}

pub fn release_all(kind: Kind, group: usize) {
    if is_counted() {
        members(kind)
            .take(group)
            .into_iter()
            .for_each(|address| _ = blocks::release(kind, address));
    }
}

/// `block` is zero if the request failed. `old` is the block that it was to resize.
#[inline(always)]
pub fn gave(kind: Kind, block: usize, size: usize, group: Option<usize>, old: Option<Released>) {
    if kind == Kind::Device {
        leave();
    }
    let Uncharged { bytes, largest: (start, length) } = UNCHARGED.get();
    let chunk = if block.wrapping_sub(start) < length { length } else { 0 };
    if kind == Kind::Host && bytes - chunk >= BOOKS_BYTES {
        misused(kind, Misuse::HiddenByPool);
    }
    if block != 0 && size >= ABSURD {
        misused(kind, Misuse::AbsurdSize);
    }
    let kept = match (block, size) {
        // A request for nothing has not failed.
        (0, 0) => None,
        (0, _) => {
            blocks::add(kind, None, size);
            old
        }
        _ => Some(Released { address: block, size, group: group.or(old.and_then(|it| it.group)) }),
    };
    if let Some(Released { address, size, group }) = kept {
        external::record_alloc(kind, address, size);
        group.inspect(|&group| members(kind).join(address, group));
    }
}
