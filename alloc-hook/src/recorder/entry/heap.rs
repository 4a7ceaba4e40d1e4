//! The four calls of `GlobalAlloc` while the recorder or a tracker is involved.
//!
//! Each has the contract of its namesake. While blocks carry trailers, what the recorder
//! allocates for itself comes from `OwnMemory`, so an inner allocator that counts, limits or locks
//! never sees it.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

use super::{cuda, forward};
use crate::ambient::Ambient;
use crate::format::entry_section;
use crate::preloaded::Ask;
use crate::recorder::accounting::charge::{self, Request};
use crate::recorder::accounting::ownership::{Trailer, trailer};
use crate::recorder::accounting::{self, Misuse, fast_path};
use crate::recorder::lifecycle;
use crate::recorder::probes::{refusal, tracking};
use crate::recorder::registry::KeyId;
use crate::recorder::runtime::mode::{self, Mode, Wanted};
use crate::recorder::runtime::own_memory::OwnMemory;
use crate::recorder::runtime::{guard, settings};
use crate::{Kind, preloaded};

/// `is_malloc` says that `inner` is the system's `malloc`, whose blocks other code may also hand out.
#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub unsafe fn alloc(
    mode: Mode,
    layout: Layout,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
) -> *mut u8 {
    // SAFETY: the arguments are the caller's.
    unsafe { allocate(mode, layout, inner, is_malloc, false) }
}

#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub unsafe fn alloc_zeroed(
    mode: Mode,
    layout: Layout,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
) -> *mut u8 {
    // SAFETY: the arguments are the caller's.
    unsafe { allocate(mode, layout, inner, is_malloc, true) }
}

#[inline(always)]
unsafe fn allocate(
    mode: Mode,
    layout: Layout,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
    is_zeroed: bool,
) -> *mut u8 {
    // SAFETY: the arguments are the caller's.
    unsafe {
        if mode.only_forwards() && mode.library_sees(is_malloc) {
            forward::to_malloc(layout, inner, is_zeroed)
        } else if mode.only_forwards() && is_routine(layout) {
            forward::to_other(layout, inner, is_zeroed)
        } else if mode.is_plain() && is_routine(layout) {
            alloc_plain(layout, inner, is_zeroed)
        } else {
            alloc_in_any_mode(layout, inner, is_malloc, is_zeroed)
        }
    }
}

#[inline(always)]
fn is_routine(layout: Layout) -> bool {
    /// No size or alignment up to this overflows when it is padded.
    const ORDINARY: usize = usize::MAX >> 2;
    (layout.size() | layout.align()) <= ORDINARY && !guard::is_set()
}

/// Apart from [`alloc`], so that without optimisation its large frame is not on a small thread's
/// stack a second time when the recorder allocates.
#[inline]
#[unsafe(link_section = entry_section!())]
unsafe fn alloc_plain(layout: Layout, inner: &dyn GlobalAlloc, is_zeroed: bool) -> *mut u8 {
    let size = layout.size();
    // SAFETY: a layout of ordinary size has room for padding.
    let block = unsafe {
        let padded = trailer::padded_again(layout);
        if is_zeroed { inner.alloc_zeroed(padded) } else { inner.alloc(padded) }
    };
    match if block.is_null() { Err(None) } else { fast_path::request(size, size) } {
        Ok(owner) => {
            // SAFETY: the block was just allocated with the padded layout.
            unsafe { Trailer::new(Some(owner)).write(block, size) };
            block
        }
        // SAFETY: as above, unless it is null.
        Err(key) => unsafe { charge_block(block, size, key) },
    }
}

#[inline(never)]
#[unsafe(link_section = entry_section!())]
unsafe fn alloc_in_any_mode(
    layout: Layout,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
    is_zeroed: bool,
) -> *mut u8 {
    // SAFETY: the caller's layout is not empty, and padding only makes it larger.
    let take = |source: &dyn GlobalAlloc, layout| unsafe {
        if is_zeroed { source.alloc_zeroed(layout) } else { source.alloc(layout) }
    };
    let mode = settle();
    if mode.is_forwarding() {
        forward::introduce_thread();
    }
    if mode.may_refuse() && refusal::of_heap(Ask::of_heap(layout.size(), layout.size())) {
        return ptr::null_mut();
    }
    let block =
        if mode.pads(is_malloc) { with_trailer(layout, inner, take) } else { take(inner, layout) };
    if mode.is_tracked() {
        tracking::allocated(Kind::Host, address(block), layout.size());
    }
    block
}

/// # Safety
/// `block` is null, or was just allocated with the padded form of `size`.
#[inline(never)]
#[unsafe(link_section = entry_section!())]
unsafe fn charge_block(block: *mut u8, size: usize, key: Option<KeyId>) -> *mut u8 {
    let request = Request { kind: Kind::Host, size, growth: size, granted: !block.is_null() };
    let trailer = charge_request(request, key);
    if request.granted {
        // SAFETY: the caller's promise.
        unsafe { trailer.write(block, size) };
    }
    block
}

#[inline(always)]
fn charge_request(request: Request, key: Option<KeyId>) -> Trailer {
    match preloaded::calls() {
        Some(calls) => Trailer((calls.allocated)(request.size, request.growth, request.granted)),
        None => Trailer::new(charge::allocated(request, key)),
    }
}

fn charge_free(trailer: Trailer, size: usize) {
    match preloaded::calls() {
        Some(calls) => (calls.freed)(trailer.0, size),
        None => charge::freed(Kind::Host, trailer.owner(), size),
    }
}

/// Calls an allocator that may lead to `malloc`, where the preload library would count the request
/// a second time.
#[inline(always)]
fn unseen(take: impl FnOnce() -> *mut u8) -> *mut u8 {
    let was_muted = mode::get().is_forwarding().then(|| Ambient::set_muted(true));
    let block = take();
    was_muted.map(Ambient::set_muted);
    block
}

/// The mode, once the first allocation has decided it.
#[inline(always)]
fn settle() -> Mode {
    Some(mode::get()).filter(|mode| mode.is_settled()).unwrap_or_else(decide)
}

#[cold]
fn decide() -> Mode {
    let has_started = match preloaded::calls() {
        // The library then finds every block through `malloc`.
        Some(_) if lifecycle::is_std_shared() => mode::decide(Wanted::Nothing),
        Some(library) => forward::decide(library),
        None => lifecycle::start_once(settings::asks_for_recording()),
    };
    if has_started {
        cuda::start();
    }
    mode::get()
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
    let internal = guard::is_set();
    let block = match trailer::padded(size, layout.align()) {
        Some(padded) => unseen(|| take(if internal { &OwnMemory } else { inner }, padded)),
        None => ptr::null_mut(),
    };
    if !internal {
        // SAFETY: the block is null, or was just allocated with the padded layout.
        return unsafe { charge_block(block, size, None) };
    }
    if !block.is_null() {
        // SAFETY: the block was just allocated with the padded layout.
        unsafe { Trailer::INTERNAL.write(block, size) };
    }
    block
}

#[inline(never)]
pub unsafe fn dealloc(
    mode: Mode,
    block: *mut u8,
    layout: Layout,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
) {
    if !mode.pads(is_malloc) {
        if mode.is_tracked() {
            tracking::freed(Kind::Host, block.addr());
        }
        // SAFETY: the arguments are the caller's.
        return unsafe { inner.dealloc(block, layout) };
    }
    // SAFETY: in this mode every block of ours was allocated padded, and one with an owner by `inner`.
    unsafe {
        let trailer = Trailer::take(block, layout.size(), is_malloc);
        if mode.is_plain()
            && let Some(trailer) = trailer
            && let Some(owner) = trailer.owner()
            && fast_path::freed(owner, layout.size())
        {
            return inner.dealloc(block, trailer::padded_again(layout));
        }
        dealloc_in_any_mode(block, layout, inner, trailer);
    }
}

#[inline(never)]
unsafe fn dealloc_in_any_mode(
    block: *mut u8,
    layout: Layout,
    inner: &dyn GlobalAlloc,
    trailer: Option<Trailer>,
) {
    if mode::get().is_tracked() {
        tracking::freed(Kind::Host, block.addr());
    }
    // SAFETY: the trailer says where the block came from, and whether it was padded.
    unsafe {
        match trailer {
            Some(Trailer::INTERNAL) => OwnMemory.dealloc(block, trailer::padded_again(layout)),
            Some(trailer) => {
                charge_free(trailer, layout.size());
                inner.dealloc(block, trailer::padded_again(layout));
            }
            None => {
                note_foreign_block();
                inner.dealloc(block, layout);
            }
        }
    }
}

fn note_foreign_block() {
    if accounting::is_counted() {
        accounting::misused(Kind::Host, Misuse::ForeignBlock);
    }
}

#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub unsafe fn realloc(
    mode: Mode,
    block: *mut u8,
    layout: Layout,
    size: usize,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
) -> *mut u8 {
    if mode.only_forwards() && mode.library_sees(is_malloc) {
        // SAFETY: the arguments are the caller's.
        return unsafe { inner.realloc(block, layout, size) };
    }
    if mode.may_refuse() && refusal::of_heap(Ask::of_heap(size, size.saturating_sub(layout.size())))
    {
        return ptr::null_mut();
    }
    if !mode.is_tracked() {
        // SAFETY: the arguments are the caller's.
        return unsafe { resize(mode, block, layout, size, inner, is_malloc) };
    }
    let mut moved = ptr::null_mut();
    tracking::resized(block.addr(), size, || {
        // SAFETY: the arguments are the caller's.
        moved = unsafe { resize(mode, block, layout, size, inner, is_malloc) };
        address(moved)
    });
    moved
}

/// The whole block passes to the stack that resized it.
#[inline]
#[unsafe(link_section = entry_section!())]
fn charge_resize(old: Option<Trailer>, old_size: usize, request: Request) -> Trailer {
    let is_routine = request.granted && mode::get().is_plain();
    match old {
        Some(old) if request.granted => {
            if !old.owner().is_some_and(|owner| is_routine && fast_path::freed(owner, old_size)) {
                charge_free(old, old_size);
            }
        }
        Some(_) => {}
        None => note_foreign_block(),
    }
    match if is_routine { fast_path::request(request.size, request.growth) } else { Err(None) } {
        Ok(owner) => Trailer::new(Some(owner)),
        Err(key) => charge_request(request, key),
    }
}

/// # Safety
/// As for `GlobalAlloc::realloc`.
#[cfg_attr(not(debug_assertions), inline(always))]
#[unsafe(link_section = entry_section!())]
unsafe fn resize(
    mode: Mode,
    block: *mut u8,
    layout: Layout,
    size: usize,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
) -> *mut u8 {
    if !mode.pads(is_malloc) {
        // SAFETY: the block came from `inner` with this layout.
        return unsafe { inner.realloc(block, layout, size) };
    }
    // SAFETY: in this mode every block of ours was allocated padded, as a trailer confirms.
    let (old, whole) = unsafe {
        let old = Trailer::take(block, layout.size(), is_malloc);
        (old, if old.is_some() { trailer::padded_again(layout) } else { layout })
    };
    let is_internal = old == Some(Trailer::INTERNAL);
    let source = if is_internal { &OwnMemory } else { inner };
    let moved = match trailer::padded(size, layout.align()) {
        // SAFETY: the block came from `source` with that layout, and the new one is valid.
        Some(new) => unseen(|| unsafe { source.realloc(block, whole, new.size()) }),
        None => ptr::null_mut(),
    };
    let granted = !moved.is_null();
    let trailer = if is_internal {
        Trailer::INTERNAL
    } else if guard::is_set() {
        Trailer::new(None)
    } else {
        let growth = size.saturating_sub(layout.size());
        charge_resize(old, layout.size(), Request { kind: Kind::Host, size, growth, granted })
    };
    // SAFETY: the block now has the padded form of `size`, or else is as it was.
    unsafe {
        match old {
            _ if granted => trailer.write(moved, size),
            Some(old) => old.write(block, layout.size()),
            None => {}
        }
    }
    moved
}
