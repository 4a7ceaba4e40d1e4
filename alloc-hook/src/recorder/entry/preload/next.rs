//! The functions that we stand in for, as the next library in the loader's order defines them.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use crate::recorder::sys::glibc;

/// `argv` or `envp`.
pub type Strings = *const *const c_char;

thread_local! {
    static IS_LOOKING: Cell<bool> = const { Cell::new(false) };
}

/// Writes a function for each, which gives the value after `else` while they are being looked up.
/// Before glibc 2.34, `dlsym` allocates, and copes with a failure.
macro_rules! next {
    ([$($jumped:ident),*] $($name:ident($($argument:ident: $type:ty),*) -> $output:ty, else $meanwhile:expr;)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub enum Function { $($name,)* $($jumped,)* }

        const NAMES: &[&str] =
            &[$(concat!(stringify!($name), "\0"),)* $(concat!(stringify!($jumped), "\0"),)*];

        $(
            /// # Safety
            /// As for its namesake in C.
            #[inline(always)]
            pub unsafe fn $name($($argument: $type),*) -> $output {
                type Real = Option<unsafe extern "C" fn($($type),*) -> $output>;
                // SAFETY: the address is null, or that of the C function, which has this type.
                match unsafe { mem::transmute::<*mut c_void, Real>(address(Function::$name)) } {
                    // SAFETY: the arguments are the caller's.
                    Some(real) => unsafe { real($($argument),*) },
                    None => $meanwhile,
                }
            }
        )*
    };
}

next! {
    // Only the addresses of these are needed.
    [dlopen, dlmopen, system, popen, posix_spawn, posix_spawnp, setjmp, _setjmp, __sigsetjmp, longjmp, _longjmp, siglongjmp, __longjmp_chk,
     read, __read_chk, pread, pread64, __pread_chk, __pread64_chk, readv, preadv, preadv64, preadv2, preadv64v2,
     open, open64, __open_2, __open64_2, openat, openat64, __openat_2, __openat64_2, fopen, fopen64, freopen, freopen64,
     creat, creat64, truncate, truncate64, mkdir, mkdirat, link, linkat, symlink, symlinkat,
     unlink, unlinkat, remove, rmdir, rename, renameat, renameat2]
    malloc(size: usize) -> *mut u8, else ptr::null_mut();
    calloc(count: usize, size: usize) -> *mut u8, else ptr::null_mut();
    realloc(block: *mut u8, size: usize) -> *mut u8, else ptr::null_mut();
    memalign(align: usize, size: usize) -> *mut u8, else ptr::null_mut();
    aligned_alloc(align: usize, size: usize) -> *mut u8, else ptr::null_mut();
    posix_memalign(block: *mut *mut u8, align: usize, size: usize) -> c_int, else libc::ENOMEM;
    valloc(size: usize) -> *mut u8, else ptr::null_mut();
    free(block: *mut u8) -> (), else ();
    malloc_usable_size(block: *mut u8) -> usize, else 0;
    mmap(hint: usize, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: libc::off_t) -> usize, else usize::MAX;
    mmap64(hint: usize, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize, else usize::MAX;
    mremap(start: usize, old_bytes: usize, bytes: usize, flags: c_int, to: usize) -> usize, else usize::MAX;
    sbrk(bytes: isize) -> usize, else usize::MAX;
    brk(end: usize) -> c_int, else -1;
    munmap(start: usize, bytes: usize) -> c_int, else -1;
    madvise(start: usize, bytes: usize, advice: c_int) -> c_int, else -1;
    setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int, else -1;
    unsetenv(name: *const c_char) -> c_int, else -1;
    execve(path: *const c_char, words: Strings, variables: Strings) -> c_int, else -1;
    execveat(folder: c_int, path: *const c_char, words: Strings, variables: Strings, flags: c_int) -> c_int, else -1;
    _exit(status: c_int) -> (), else ();
    fexecve(file: c_int, words: Strings, variables: Strings) -> c_int, else -1;
    execvpe(name: *const c_char, words: Strings, variables: Strings) -> c_int, else -1;
}

/// Written by whichever threads first need one, who all find the same.
static ADDRESSES: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

#[inline(always)]
pub fn address(function: Function) -> *mut c_void {
    let known = ADDRESSES[function as usize].load(Relaxed);
    if known.is_null() { look_up_all(function) } else { known }
}

/// All at once and early: a later `dlsym` would clear the program's `dlerror`, and take a lock.
#[cold]
fn look_up_all(wanted: Function) -> *mut c_void {
    if !IS_LOOKING.replace(true) {
        for (name, address) in NAMES.iter().zip(&ADDRESSES) {
            let name = CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default();
            address.store(glibc::next(name), Relaxed);
        }
        glibc::clear_dlerror();
        IS_LOOKING.set(false);
    }
    ADDRESSES[wanted as usize].load(Relaxed)
}
