//! The process: `errno`, its environment, its stderr, and its exit and fork handlers.

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicBool;
use std::{io, ptr};

use crate::preloaded::IS_LIBRARY;

/// This name still opens our binary after it was deleted or rebuilt.
pub const OWN_BINARY: &str = "/proc/self/exe";

pub fn errno() -> i32 {
    // SAFETY: libc returns a valid pointer to this thread's errno.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: i32) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = value }
}

/// Lends out an environment variable, unless it is empty.
///
/// `std::env` allocates, and takes a lock that the allocating code may hold.
pub fn with_env<T>(name: &CStr, read: impl FnOnce(&OsStr) -> T) -> Option<T> {
    // SAFETY: `name` ends in NUL. Whoever changes the environment vouches that nobody reads it.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: a value that is not null ends in NUL.
    let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) })?;
    (!value.is_empty()).then(|| read(OsStr::from_bytes(value.to_bytes())))
}

/// Whether a variable is set, even to nothing.
pub fn has_env(name: &CStr) -> bool {
    // SAFETY: as in `with_env`.
    !unsafe { libc::getenv(name.as_ptr()) }.is_null()
}

/// A figure such as `VmRSS:` from the kernel, in bytes. Does not allocate.
pub fn memory_status(field: &str) -> Option<u64> {
    use std::io::Read;

    let mut text = [0; 2048];
    let length = std::fs::File::open("/proc/self/status").ok()?.read(&mut text).ok()?;
    let mut lines = text[..length].split(|&byte| byte == b'\n');
    let value = str::from_utf8(lines.find_map(|line| line.strip_prefix(field.as_bytes()))?).ok()?;
    Some(value.strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)
}

/// The device and inode of the file that is stderr now.
pub fn stderr_identity() -> Option<(libc::dev_t, libc::ino_t)> {
    // SAFETY: all zeroes is a valid `stat`, which is valid for writing.
    unsafe {
        let mut about = std::mem::zeroed();
        (libc::fstat(libc::STDERR_FILENO, &mut about) == 0).then_some((about.st_dev, about.st_ino))
    }
}

/// Writes past std's stderr, whose lock the allocating code may hold.
///
/// A closed pipe or a file at its size limit raises a signal, which must not reach the program.
pub fn write_stderr(text: &str) {
    // SAFETY: all zeroes is an empty set and no time. The pointer and length are those of `text`.
    unsafe {
        let (mut fatal, mut earlier, no_wait) = std::mem::zeroed();
        libc::sigaddset(&mut fatal, libc::SIGPIPE);
        libc::sigaddset(&mut fatal, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &fatal, &mut earlier);
        if libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) < 0 {
            libc::sigtimedwait(&fatal, ptr::null_mut(), &no_wait);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, ptr::null_mut());
    }
}

pub fn call_at_exit(handler: extern "C" fn()) -> io::Result<()> {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(), argument: usize, module: usize) -> c_int;
    }
    // `atexit` ties a handler to its module, in case that is unloaded. The preload library never
    // is, and without the tie its handler runs after every other library's destructors.
    // SAFETY: the handler is a safe function, which ignores its argument.
    registered(unsafe {
        if IS_LIBRARY { __cxa_atexit(handler, 0, 0) } else { libc::atexit(handler) }
    })
}

/// Like [`call_at_exit`], for a handler that is told the exit status. Only glibc can do that, and
/// the handler's module must stay loaded.
pub fn call_with_exit_status(handler: extern "C" fn(c_int, usize)) -> io::Result<()> {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
        }
        registered(on_exit(handler, 0))
    }
    #[cfg(not(target_env = "gnu"))]
    Ok(_ = handler)
}

/// A flag that is set, and that the kernel clears in a child. `None` before Linux 4.14.
pub fn flag_that_fork_clears() -> Option<&'static AtomicBool> {
    let page = Box::leak(Box::new(memmap2::MmapMut::map_anon(1).ok()?));
    page[0] = 1;
    // SAFETY: the mapping is leaked, and its one byte is used only as this flag.
    unsafe {
        let is_cleared = libc::madvise(page.as_mut_ptr().cast(), 1, libc::MADV_WIPEONFORK) == 0;
        is_cleared.then(|| AtomicBool::from_ptr(page.as_mut_ptr().cast()))
    }
}

pub fn call_in_forked_child(handler: extern "C" fn()) -> io::Result<()> {
    // SAFETY: the handler is a safe function.
    registered(unsafe { libc::pthread_atfork(None, None, Some(handler)) })
}

pub fn call_around_fork(
    before: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
) -> io::Result<()> {
    // SAFETY: the handlers are safe functions.
    registered(unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) })
}

pub(super) fn registered(code: c_int) -> io::Result<()> {
    if code == 0 {
        Ok(())
    } else {
        Err(io::Error::other("libc has no room for another exit handler"))
    }
}
