//! The calls into libc, behind safe functions.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_void};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::{io, ptr};

pub(super) fn errno() -> i32 {
    // SAFETY: libc returns a valid pointer to this thread's errno.
    unsafe { *libc::__errno_location() }
}

pub(super) fn set_errno(value: i32) {
    // SAFETY: as in `errno`.
    unsafe { *libc::__errno_location() = value }
}

/// Lends out an environment variable, unless it is empty.
///
/// `std::env` allocates, and takes a lock that the allocating code may hold.
pub(super) fn with_env<T>(name: &CStr, read: impl FnOnce(&OsStr) -> T) -> Option<T> {
    // SAFETY: `name` ends in NUL. Whoever changes the environment vouches that nobody reads it.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: a value that is not null ends in NUL.
    let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) })?;
    (!value.is_empty()).then(|| read(OsStr::from_bytes(value.to_bytes())))
}

/// Writes past std's stderr, whose lock the allocating code may hold.
///
/// A closed pipe or a file at its size limit raises a signal, which must not reach the program.
pub(super) fn write_stderr(text: &str) {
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

pub(super) fn reserve_disk(file: &File, start: usize, size: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // Past that limit the kernel would kill the program with SIGXFSZ.
    if (start + size) as libc::rlim_t > limit.rlim_cur {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    loop {
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), start as _, size as _) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

static THREAD_EXIT: OnceLock<libc::pthread_key_t> = OnceLock::new();

pub(super) struct Handlers {
    pub exit: extern "C" fn(),
    pub forked_child: extern "C" fn(),
    pub thread_exit: extern "C" fn(*mut c_void),
}

pub(super) fn register(handlers: Handlers) -> io::Result<()> {
    let mut key = 0;
    // SAFETY: `key` is valid for writing, and the handlers are safe functions.
    let failed = unsafe {
        libc::pthread_key_create(&mut key, Some(handlers.thread_exit)) != 0
            || libc::pthread_atfork(None, None, Some(handlers.forked_child)) != 0
            || libc::atexit(handlers.exit) != 0
    };
    if failed {
        return Err(io::Error::other("libc has no room for another exit handler"));
    }
    THREAD_EXIT.get_or_init(|| key);
    Ok(())
}

pub(super) fn call_in_forked_child(handler: extern "C" fn()) {
    // SAFETY: the handler is a safe function.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// Has the thread-exit handler run when the calling thread ends.
pub(super) fn call_at_thread_exit() {
    if let Some(&key) = THREAD_EXIT.get() {
        // SAFETY: the key was created, and the value is only a mark that is not null.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
}

/// Ends the thread-exit calls, which would crash once a library that holds us is unloaded.
pub(super) fn forget_threads() {
    if let Some(&key) = THREAD_EXIT.get() {
        // SAFETY: the key was created, and this runs once, at exit.
        unsafe { libc::pthread_key_delete(key) };
    }
}

/// Ends the calling thread on the spot, with no unwinding and no destructors.
pub(super) fn vanish() -> ! {
    loop {
        // SAFETY: the caller lends nothing on its stack to another thread, and holds no lock.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
}

/// Runs `work` on a thread with a large stack, and waits for it.
///
/// The thread that exits may have a tiny stack, and std's threads need thread-locals that are
/// gone by then. With signals blocked, a file size limit is an error instead of a kill, and the
/// program's handlers do not run on a thread that it never started.
pub(super) fn run_on_fresh_thread(mut work: &mut (dyn FnMut() + Send)) -> io::Result<()> {
    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        let mut signals = MaybeUninit::uninit();
        // SAFETY: the set is filled before it is read. `work` points to the reference below,
        // which its owner leaves alone until this thread is joined.
        unsafe {
            libc::sigfillset(signals.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
            (*work.cast::<&mut (dyn FnMut() + Send)>())();
        }
        ptr::null_mut()
    }
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each value is initialised by the call before the one that reads it.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), 8 << 20);
        let argument = (&raw mut work).cast();
        let code = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), start, argument);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if code != 0 {
            return Err(io::Error::from_raw_os_error(code));
        }
        libc::pthread_join(thread.assume_init(), ptr::null_mut());
    }
    Ok(())
}
