//! The `malloc` family.
//!
//! C++'s `new` and `delete` call these, and so does `reallocarray`. Leaving those to their own
//! libraries keeps `new_handler` and `std::bad_alloc` exactly as they were.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::state::PRELOAD;
use super::{next, start};
use crate::Kind;
use crate::ambient::Ambient;
use crate::preloaded::Ask;
use crate::recorder::accounting::charge::{self, Request};
use crate::recorder::accounting::ownership::{Footer, Owner};
use crate::recorder::accounting::{MOST_BYTES, fast_path, thread};
use crate::recorder::lifecycle;
use crate::recorder::probes::refusal;
use crate::recorder::runtime::{guard, mode};
use crate::recorder::sys::{loader, pages, process};

/// Exports functions whose names stand in stacks, as the call that allocated.
macro_rules! named_in_stacks {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $output {
            let body = || $body;
            let output = body();
            // SAFETY: it is only a comment. It keeps the function from ending in a jump, which
            // would leave no frame, and from being merged with another.
            unsafe { std::arch::asm!(concat!("/* ", stringify!($name), " */"), options(nomem, nostack, preserves_flags)) };
            output
        }
    )*};
}
pub(super) use named_in_stacks;

named_in_stacks! {
    fn malloc(size: usize) -> *mut u8 {
        // SAFETY: any size may be asked for.
        allocate(size, |size| unsafe { next::malloc(size) })
    }

    fn calloc(count: usize, size: usize) -> *mut u8 {
        loader::may_be_loading();
        // SAFETY: any size may be asked for.
        allocate(count.saturating_mul(size), |size| unsafe { next::calloc(1, size) })
    }

    fn memalign(align: usize, size: usize) -> *mut u8 {
        // SAFETY: any size and alignment may be asked for.
        allocate(size, |size| unsafe { next::memalign(align, size) })
    }

    fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
        // SAFETY: any size and alignment may be asked for.
        allocate(size, |size| unsafe { next::aligned_alloc(align, size) })
    }

    fn valloc(size: usize) -> *mut u8 {
        // SAFETY: any size may be asked for.
        allocate(size, |size| unsafe { next::valloc(size) })
    }

    fn pvalloc(size: usize) -> *mut u8 {
        let size = size.checked_next_multiple_of(pages::page_size()).unwrap_or(usize::MAX);
        // SAFETY: any size may be asked for.
        allocate(size, |size| unsafe { next::valloc(size) })
    }

    fn posix_memalign(out: *mut *mut u8, align: usize, size: usize) -> c_int {
        if !align.is_power_of_two() || align < size_of::<usize>() {
            return libc::EINVAL;
        }
        let mut code = libc::ENOMEM;
        let block = allocate(size, |size| {
            let mut block = ptr::null_mut();
            // SAFETY: `block` is valid for writing.
            code = unsafe { next::posix_memalign(&raw mut block, align, size) };
            block
        });
        if code == 0 {
            // SAFETY: the caller gives a place for the block.
            unsafe { out.write(block) };
        }
        code
    }

    fn realloc(block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            // SAFETY: any size may be asked for.
            return allocate(size, |size| unsafe { next::malloc(size) });
        }
        // SAFETY: the block is the caller's, and live.
        unsafe { resize(block, size) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    // SAFETY: the block is the caller's, and live.
    unsafe {
        if let Some((owner, size)) = footer(block).and_then(Footer::take) {
            charge_free(owner, size);
        }
        next::free(block);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut u8) -> usize {
    // SAFETY: the block is the caller's, and live.
    match unsafe { footer(block) } {
        Some(footer) if footer.read().is_some() => footer.room,
        // SAFETY: as above.
        _ => unsafe { next::malloc_usable_size(block) },
    }
}

/// Where a block would have its footer.
///
/// # Safety
/// `block` is null, or live for as long as the footer is used.
#[inline(always)]
unsafe fn footer(block: *mut u8) -> Option<Footer> {
    if block.is_null() || !mode::get().has_trailers() || !PRELOAD.has_footers.load(Relaxed) {
        return None;
    }
    // SAFETY: the caller's promise.
    unsafe {
        let usable = next::malloc_usable_size(block);
        (usable >= Footer::SIZE).then(|| Footer::of(block, usable))
    }
}

thread_local! {
    /// The address and size of the thread's latest block that was not charged.
    static LAST_UNCHARGED: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    pub static UNCHARGED: Cell<Uncharged> = const { Cell::new(Uncharged::NONE) };
}

/// The blocks that were not charged since a pool's call began.
#[derive(Clone, Copy)]
pub struct Uncharged {
    pub bytes: usize,
    /// Its address and size.
    pub largest: (usize, usize),
}

impl Uncharged {
    pub const NONE: Self = Self { bytes: 0, largest: (0, 0) };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub fn last_uncharged_holds(address: usize) -> bool {
    let (start, size) = LAST_UNCHARGED.get();
    address.wrapping_sub(start) < size
}

/// Whether the running code's request is to be charged.
#[inline(always)]
fn is_charged() -> bool {
    let has_footers = || PRELOAD.has_footers.load(Relaxed);
    if Ambient::is_muted() {
        return false;
    }
    mode::get().is_plain() && !guard::is_set() && has_footers() || {
        if !PRELOAD.was_reached.load(Relaxed) {
            PRELOAD.was_reached.store(true, Relaxed);
        }
        !mode::passes_through()
            && !guard::is_set()
            && start::settle().has_trailers()
            && has_footers()
    }
}

#[inline(always)]
pub fn is_refused(size: usize, growth: usize) -> bool {
    let is_refused = mode::get().may_refuse()
        && refusal::of_heap(Ask::of_heap(size.min(MOST_BYTES), growth.min(MOST_BYTES)));
    if is_refused {
        process::set_errno(libc::ENOMEM);
    }
    is_refused
}

#[inline(always)]
fn allocate(size: usize, take: impl FnOnce(usize) -> *mut u8) -> *mut u8 {
    if !is_charged() {
        let block = take(size);
        LAST_UNCHARGED.set((block.addr(), size));
        if !block.is_null() {
            let Uncharged { bytes, largest } = UNCHARGED.get();
            let largest = if size > largest.1 { (block.addr(), size) } else { largest };
            UNCHARGED.set(Uncharged { bytes: bytes.saturating_add(size), largest });
        }
        return block;
    }
    if is_refused(size, size) {
        return ptr::null_mut();
    }
    let block = take(size.saturating_add(Footer::SIZE));
    // SAFETY: the block is null, or was just allocated with room for a footer.
    unsafe { charge_block(block, size, size) };
    block
}

/// # Safety
/// `block` is null, or live with room for `size` bytes and a footer.
#[inline(always)]
unsafe fn charge_block(block: *mut u8, size: usize, growth: usize) {
    let owner = charge_request(size, growth, !block.is_null());
    // SAFETY: the caller's promise.
    unsafe { footer(block) }.inspect(|footer| footer.write(owner, size));
}

#[inline(never)]
pub fn charge_request(size: usize, growth: usize, granted: bool) -> Option<Owner> {
    let is_routine = granted && mode::get().is_plain();
    let charged = if is_routine { fast_path::request(size, growth) } else { Err(None) };
    charged.map_or_else(
        |key| {
            lifecycle::resume();
            // Rust's allocator is never asked for more.
            let [size, growth] = [size, growth].map(|bytes| bytes.min(isize::MAX as usize));
            charge::allocated(Request { kind: Kind::Host, size, growth, granted }, key)
        },
        Some,
    )
}

#[inline(always)]
pub fn charge_free(owner: Owner, size: usize) {
    if !(mode::get().is_plain() && fast_path::freed(owner, size)) {
        thread::with_passing_table(|| charge::freed(Kind::Host, Some(owner), size));
    }
}

/// # Safety
/// `block` is live.
#[inline(always)]
unsafe fn resize(block: *mut u8, size: usize) -> *mut u8 {
    // With size zero, `realloc` frees.
    let is_charged = size != 0 && is_charged();
    // SAFETY: the footer is used only while the block is where it was.
    let footer = unsafe { footer(block) };
    let old = footer.and_then(Footer::read);
    let old_size = old.map_or(footer.map_or(0, |it| it.room + Footer::SIZE), |(_, size)| size);
    if is_charged && is_refused(size, size.saturating_sub(old_size)) {
        return ptr::null_mut();
    }
    footer.and_then(Footer::take);
    let padding = if is_charged { Footer::SIZE } else { 0 };
    // SAFETY: the caller's promise.
    let moved = unsafe { next::realloc(block, size.saturating_add(padding)) };
    match footer.zip(old) {
        Some((footer, (owner, old_size))) if moved.is_null() && size != 0 => {
            footer.write(Some(owner), old_size);
        }
        // The whole block passes to the stack that resized it.
        Some((_, (owner, old_size))) => charge_free(owner, old_size),
        None => {}
    }
    if is_charged {
        // SAFETY: the block is null, or now has room for a footer.
        unsafe { charge_block(moved, size, size.saturating_sub(old_size)) };
    }
    moved
}
