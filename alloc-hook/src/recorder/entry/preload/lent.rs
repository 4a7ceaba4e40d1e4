//! The library's side of a [`Loan`]: it is the program's `GlobalAlloc`, and leaves `malloc` alone.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

use super::start::leave_malloc_alone;
use super::{next, rust_copy};
use crate::preloaded::{BORROWER, Inner, Loan, Method, ThreadName};
use crate::recorder::entry::heap;
use crate::recorder::runtime::{guard, mode};

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_lend_1(thread_name: ThreadName) -> &'static Loan {
    BORROWER.get_or_init(|| thread_name);
    next::look_up_again();
    leave_malloc_alone();
    mode::reopen();
    &Loan { calls: rust_copy::CALLS, start, heap: serve }
}

extern "C" fn start() {
    heap::settle();
}

unsafe extern "C" fn serve(
    method: Method,
    block: *mut u8,
    size: usize,
    align: usize,
    new_size: usize,
    inner: *const Inner,
) -> *mut u8 {
    let (theirs, is_malloc) = (Theirs(inner), inner.is_null());
    let inner: &dyn GlobalAlloc = if is_malloc { &System } else { &theirs };
    // SAFETY: the arguments are those of a call of `GlobalAlloc`.
    unsafe {
        let layout = Layout::from_size_align_unchecked(size, align);
        match method {
            Method::Alloc => heap::alloc(mode::get(), layout, inner, is_malloc),
            Method::AllocZeroed => heap::alloc_zeroed(mode::get(), layout, inner, is_malloc),
            Method::Realloc => {
                heap::realloc(mode::get(), block, layout, new_size, inner, is_malloc)
            }
            Method::Dealloc => {
                heap::dealloc(mode::get(), block, layout, inner, is_malloc);
                block
            }
            Method::AllocInternal => {
                guard::run(|| Some(heap::alloc_zeroed(mode::get(), layout, inner, is_malloc)))
                    .unwrap_or_default()
            }
        }
    }
}

/// The program's inner allocator.
struct Theirs(*const Inner);

impl Theirs {
    unsafe fn call(&self, method: Method, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the pointer is valid through the call that it came with.
        unsafe { ((*self.0).call)(method, block, layout.size(), layout.align(), size, self.0) }
    }
}

// SAFETY: each call is passed on to an allocator that keeps the contract.
unsafe impl GlobalAlloc for Theirs {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the arguments are the caller's.
        unsafe { self.call(Method::Alloc, ptr::null_mut(), layout, 0) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the arguments are the caller's.
        unsafe { self.call(Method::AllocZeroed, ptr::null_mut(), layout, 0) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the arguments are the caller's.
        unsafe { self.call(Method::Realloc, block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the arguments are the caller's.
        unsafe { self.call(Method::Dealloc, block, layout, 0) };
    }
}
