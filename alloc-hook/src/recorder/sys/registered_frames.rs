//! Unwinding through code whose tables were registered at run time, as a JIT's are.
//!
//! Those tables are known only to the program's libgcc, which allocates while it holds the lock on
//! them. So the preload library's own unwinder asks there last, and never below a frame of libgcc's.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::OnceLock;

use super::loader;

type Find = unsafe extern "C" fn(usize, *mut c_void) -> *const c_void;

/// The program's `_Unwind_Find_FDE`, and its module. Set as the recorder starts.
static LIBGCC: OnceLock<(Find, Range<usize>)> = OnceLock::new();

thread_local! {
    static MAY_ASK: Cell<bool> = const { Cell::new(false) };
}

/// `address` is that of the program's `_Unwind_Find_FDE`, or null.
pub fn use_libgcc(address: *mut c_void) -> Option<()> {
    let span = loader::holding(address.addr(), |it| it.span())?;
    // SAFETY: it is in a module, so it is not null, and whoever defines it gives it this type.
    LIBGCC.set((unsafe { std::mem::transmute::<*mut c_void, Find>(address) }, span)).ok()
}

pub fn walking(walk: impl FnOnce()) {
    let could_ask = MAY_ASK.replace(true);
    walk();
    MAY_ASK.set(could_ask);
}

/// The linker sends our unwinder's calls of `_Unwind_Find_FDE` here.
unsafe extern "C" fn find(address: usize, bases: *mut c_void) -> *const c_void {
    unsafe extern "C" {
        fn __real__Unwind_Find_FDE(address: usize, bases: *mut c_void) -> *const c_void;
    }
    // SAFETY: the arguments are the unwinder's.
    let found = unsafe { __real__Unwind_Find_FDE(address, bases) };
    match LIBGCC.get() {
        Some((_, span)) if span.contains(&address) => MAY_ASK.set(false),
        Some((find, _)) if found.is_null() && MAY_ASK.get() => {
            // SAFETY: as above. libgcc came with the program, so it stays loaded.
            return unsafe { find(address, bases) };
        }
        _ => {}
    }
    found
}

// Hidden, so that the library does not export it.
std::arch::global_asm!(
    ".globl __wrap__Unwind_Find_FDE",
    ".hidden __wrap__Unwind_Find_FDE",
    ".set __wrap__Unwind_Find_FDE, {}",
    sym find
);
