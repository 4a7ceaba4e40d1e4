//! Borrowing the optimised recorder that `retry-coverage run` offers.
//!
//! It is only a matter of speed. Whenever the loan is not to be had, the linked recorder does the
//! same work.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::{mem, ptr};

use crate::format::variables::{INJECT, LIMIT, OUT};
use crate::preloaded::{self, IS_LIBRARY, Inner, LEND, LENT_VARIABLE, Lend, Loan, Method};
use crate::recorder::accounting::thread;
use crate::recorder::lifecycle;
use crate::recorder::runtime::{guard, mode};
use crate::recorder::sys::{loader, process};

/// Not an atomic, whose every load is a call in a build without optimisation.
#[repr(transparent)]
struct Offer(UnsafeCell<Option<&'static Loan>>);

// SAFETY: it is written only by the executable's constructor, and only while no allocation has
// decided the mode. It is read by allocations, and starting a thread takes one.
unsafe impl Sync for Offer {}

static OFFER: Offer = Offer(UnsafeCell::new(None));

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = load;

/// Loading is not safe inside an allocation, which may be made under any lock.
extern "C" fn load() {
    let is_wanted = cfg!(all(debug_assertions, target_env = "gnu"))
        && !IS_LIBRARY
        && process::has_env(OUT)
        && mode::get().is_undecided()
        // Only the program's own std knows whether a panic is unwinding, when nothing may fail.
        && ![INJECT, LIMIT, preloaded::VARIABLE].into_iter().any(process::has_env)
        && loader::interpreter_bias() != 0
        && loader::holding(loader::our_address(), |ours| ours.name.is_none()) == Some(true)
        && !lifecycle::is_std_shared();
    if !is_wanted {
        return;
    }
    let errno = process::errno();
    // SAFETY: the strings end in NUL, and the library defines the function with this type. See
    // `Offer` for the write.
    unsafe {
        let path = libc::getenv(LENT_VARIABLE.as_ptr());
        let library = (!path.is_null() && *path != 0).then(|| libc::dlopen(path, libc::RTLD_NOW));
        let lend = library.filter(|it| !it.is_null()).map(|it| libc::dlsym(it, LEND.as_ptr()));
        let lend = lend.and_then(|it| mem::transmute::<*mut c_void, Option<Lend>>(it));
        *OFFER.0.get() = lend.map(|lend| lend(thread::tell_name));
        if library.is_some() {
            // A failure of ours must not be the next that the program reads.
            libc::dlerror();
        }
    }
    process::set_errno(errno);
}

#[inline(always)]
fn offer() -> Option<&'static Loan> {
    // SAFETY: see `Offer`. A reference to the cell is a pointer to what it holds.
    unsafe { *(&raw const OFFER).cast() }
}

/// Takes the offer, unless a scope has been opened or a block recorded without it.
pub fn accept() -> bool {
    offer().filter(|loan| preloaded::take_loan(loan)).inspect(|loan| (loan.start)()).is_some()
}

pub const NO_BLOCK: *mut u8 = ptr::null_mut();

/// An allocator, as the library calls it.
#[repr(C)]
struct Lent<'a> {
    header: Inner,
    inner: &'a dyn GlobalAlloc,
}

/// Has the library make a call of `GlobalAlloc` on `inner`, and record it.
///
/// # Safety
/// As for that call.
#[inline(always)]
pub unsafe fn call(
    method: Method,
    block: *mut u8,
    layout: Layout,
    size: usize,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
) -> *mut u8 {
    const SYSTEM: *const Inner = ptr::null();
    let Some(Loan { heap, .. }) = offer() else { return NO_BLOCK };
    let lent = Lent { header: Inner { call: call_inner }, inner };
    let inner = if is_malloc { SYSTEM } else { &raw const lent as *const Inner };
    // SAFETY: the arguments are the caller's, and `lent` outlives the call.
    unsafe { heap(method, block, layout.size(), layout.align(), size, inner) }
}

/// Like [`call`], for a request that may be this copy of the recorder's own.
///
/// # Safety
/// As for `GlobalAlloc::alloc`.
pub unsafe fn allocate(
    layout: Layout,
    inner: &dyn GlobalAlloc,
    is_malloc: bool,
    is_zeroed: bool,
) -> *mut u8 {
    let method = match (guard::is_set(), is_zeroed) {
        (true, _) => Method::AllocInternal,
        (false, true) => Method::AllocZeroed,
        (false, false) => Method::Alloc,
    };
    // SAFETY: the arguments are the caller's.
    unsafe { call(method, NO_BLOCK, layout, 0, inner, is_malloc) }
}

unsafe extern "C" fn call_inner(
    method: Method,
    block: *mut u8,
    size: usize,
    align: usize,
    new_size: usize,
    header: *const Inner,
) -> *mut u8 {
    // SAFETY: the library passes back the header that it was given, with a valid call.
    unsafe {
        let (inner, layout) =
            ((*header.cast::<Lent<'_>>()).inner, Layout::from_size_align_unchecked(size, align));
        match method {
            Method::Alloc => inner.alloc(layout),
            Method::AllocZeroed | Method::AllocInternal => inner.alloc_zeroed(layout),
            Method::Realloc => inner.realloc(block, layout, new_size),
            Method::Dealloc => {
                inner.dealloc(block, layout);
                block
            }
        }
    }
}
