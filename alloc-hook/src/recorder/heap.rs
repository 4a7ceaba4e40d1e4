//! The four calls of `GlobalAlloc` while the recorder or a watch is involved.
//!
//! Each has the contract of its namesake. While blocks carry trailers, what the recorder
//! allocates for itself comes from `OwnMemory`, so an inner allocator that counts, limits or locks
//! never sees it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

use super::account::{self, Owner, Request};
use super::mode::Mode;
use super::own_memory::OwnMemory;
use super::store::KeyId;
use super::trailer::{self, Trailer};
use super::{inject, mode, quick, settings, start, thread, unwind, watch};
use crate::Kind;
use crate::ambient::Ambient;

#[inline(never)]
pub(crate) unsafe fn alloc(layout: Layout, inner: &dyn GlobalAlloc) -> *mut u8 {
    let size = layout.size();
    if !mode::is_plain() || (size | layout.align()) > ORDINARY || thread::is_busy() {
        // SAFETY: the arguments are the caller's.
        return unsafe { alloc_in_any_mode(layout, inner) };
    }
    // SAFETY: the layout is not empty, and one of ordinary size has room for padding.
    let block = unsafe { inner.alloc(trailer::padded_again(layout)) };
    let Ambient { covered_key, label, depth, ignored, .. } = Ambient::current();
    let key = match covered_key {
        _ if block.is_null() => None,
        1.. => Some(KeyId(covered_key)),
        0 if depth == 0 && !ignored && size >= settings::min_size() => {
            unwind::current_key(Kind::Host, label)
        }
        0 => None,
    };
    match key {
        Some(key) if quick::allocated(Owner { key, label }, size) => {
            // SAFETY: the block was just allocated with the padded layout.
            unsafe { Trailer::new(Some(Owner { key, label })).write(block, size) };
            block
        }
        // SAFETY: as above, unless it is null.
        _ => unsafe { book(block, size, key) },
    }
}

/// No size or alignment up to this overflows when it is padded.
const ORDINARY: usize = usize::MAX >> 2;

#[inline(never)]
unsafe fn alloc_in_any_mode(layout: Layout, inner: &dyn GlobalAlloc) -> *mut u8 {
    // SAFETY: the caller's layout is not empty, and padding only makes it larger.
    allocate(layout, inner, |source, layout| unsafe { source.alloc(layout) })
}

/// # Safety
/// `block` is null, or was just allocated with the padded form of `size`.
#[inline(never)]
unsafe fn book(block: *mut u8, size: usize, key: Option<KeyId>) -> *mut u8 {
    let request = Request { kind: Kind::Host, size, growth: size, granted: !block.is_null() };
    let owner = account::allocated(request, key);
    if request.granted {
        // SAFETY: the caller's promise.
        unsafe { Trailer::new(owner).write(block, size) };
    }
    block
}

#[inline(never)]
pub(crate) unsafe fn alloc_zeroed(layout: Layout, inner: &dyn GlobalAlloc) -> *mut u8 {
    // SAFETY: as in `alloc`.
    allocate(layout, inner, |source, layout| unsafe { source.alloc_zeroed(layout) })
}

#[inline(always)]
fn allocate(
    layout: Layout,
    inner: &dyn GlobalAlloc,
    take: impl Fn(&dyn GlobalAlloc, Layout) -> *mut u8,
) -> *mut u8 {
    let mut mode = mode::get();
    if !mode.is_settled() {
        mode = start::settle();
    }
    if mode.may_refuse() && inject::refuses(layout.size()) {
        return ptr::null_mut();
    }
    let block =
        if mode.has_trailers() { with_trailer(layout, inner, take) } else { take(inner, layout) };
    if mode.is_watched() {
        watch::allocated(Kind::Host, address(block), layout.size());
    }
    block
}

fn address(block: *mut u8) -> Option<usize> {
    (!block.is_null()).then_some(block.addr())
}

#[inline(always)]
fn with_trailer(
    layout: Layout,
    inner: &dyn GlobalAlloc,
    take: impl Fn(&dyn GlobalAlloc, Layout) -> *mut u8,
) -> *mut u8 {
    let size = layout.size();
    let internal = thread::is_busy();
    let block = match trailer::padded(size, layout.align()) {
        Some(padded) if internal => take(&OwnMemory, padded),
        Some(padded) => take(inner, padded),
        None => ptr::null_mut(),
    };
    if !internal {
        // SAFETY: the block is null, or was just allocated with the padded layout.
        return unsafe { book(block, size, None) };
    }
    if !block.is_null() {
        // SAFETY: the block was just allocated with the padded layout.
        unsafe { Trailer::INTERNAL.write(block, size) };
    }
    block
}

#[inline(never)]
pub(crate) unsafe fn dealloc(block: *mut u8, layout: Layout, inner: &dyn GlobalAlloc) {
    // SAFETY: in plain mode every block was allocated padded, and one with an owner by `inner`.
    unsafe {
        if mode::is_plain()
            && let Some(owner) = Trailer::read(block, layout.size()).owner()
            && quick::freed(owner, layout.size())
        {
            return inner.dealloc(block, trailer::padded_again(layout));
        }
        dealloc_in_any_mode(block, layout, inner);
    }
}

#[inline(never)]
unsafe fn dealloc_in_any_mode(block: *mut u8, layout: Layout, inner: &dyn GlobalAlloc) {
    let mode = mode::get();
    if mode.is_watched() {
        watch::freed(Kind::Host, block.addr());
    }
    if !mode.has_trailers() {
        // SAFETY: the block came from `inner` with this layout.
        return unsafe { inner.dealloc(block, layout) };
    }
    // SAFETY: in this mode every block was allocated padded.
    let (trailer, padded) =
        unsafe { (Trailer::read(block, layout.size()), trailer::padded_again(layout)) };
    if trailer == Trailer::INTERNAL {
        // SAFETY: the trailer says that the block came from `OwnMemory`.
        return unsafe { OwnMemory.dealloc(block, padded) };
    }
    account::freed(Kind::Host, trailer.owner(), layout.size());
    // SAFETY: every other block came from `inner`.
    unsafe { inner.dealloc(block, padded) }
}

#[inline(never)]
pub(crate) unsafe fn realloc(
    block: *mut u8,
    layout: Layout,
    size: usize,
    inner: &dyn GlobalAlloc,
) -> *mut u8 {
    let mode = mode::get();
    // A real allocator does not fail to shrink a block.
    if mode.may_refuse() && size > layout.size() && inject::refuses(size) {
        return ptr::null_mut();
    }
    if !mode.is_watched() {
        // SAFETY: the arguments are the caller's.
        return unsafe { resize(mode, block, layout, size, inner) };
    }
    let mut moved = ptr::null_mut();
    watch::resized(block.addr(), size, || {
        // SAFETY: the arguments are the caller's.
        moved = unsafe { resize(mode, block, layout, size, inner) };
        address(moved)
    });
    moved
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[inline(always)]
unsafe fn resize(
    mode: Mode,
    block: *mut u8,
    layout: Layout,
    size: usize,
    inner: &dyn GlobalAlloc,
) -> *mut u8 {
    if !mode.has_trailers() {
        // SAFETY: the block came from `inner` with this layout.
        return unsafe { inner.realloc(block, layout, size) };
    }
    // SAFETY: in this mode every block was allocated padded.
    let (old, padded) =
        unsafe { (Trailer::read(block, layout.size()), trailer::padded_again(layout)) };
    let source = if old == Trailer::INTERNAL { &OwnMemory } else { inner };
    let moved = match trailer::padded(size, layout.align()) {
        // SAFETY: the block came from `source` with the padded layout, and the new one is valid.
        Some(new) => unsafe { source.realloc(block, padded, new.size()) },
        None => ptr::null_mut(),
    };
    let granted = !moved.is_null();
    let trailer = if old == Trailer::INTERNAL {
        old
    } else if thread::is_busy() {
        Trailer::UNTRACKED
    } else {
        // The whole block passes to the stack that resized it.
        if granted {
            account::freed(Kind::Host, old.owner(), layout.size());
        }
        let growth = size.saturating_sub(layout.size());
        Trailer::new(account::allocated(Request { kind: Kind::Host, size, growth, granted }, None))
    };
    if granted {
        // SAFETY: the block now has the padded form of `size`.
        unsafe { trailer.write(moved, size) };
    }
    moved
}
