//! Threads: their exit, their cancellation and their stacks.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::{io, ptr};

use super::process::registered;

/// Calls a handler as a thread ends, after Rust's own thread-local destructors have run.
///
/// The lock keeps the pthread key alive while it is used. libc hands a deleted key's number out
/// again, and our value would then go to somebody else's destructor.
pub struct ExitHook(Mutex<Option<libc::pthread_key_t>>);

impl ExitHook {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn install(&self, handler: extern "C" fn(*mut c_void)) -> io::Result<()> {
        let mut key = 0;
        // SAFETY: `key` is valid for writing, and the handler is a safe function.
        registered(unsafe { libc::pthread_key_create(&mut key, Some(handler)) })?;
        if let Ok(mut installed) = self.0.lock() {
            *installed = Some(key);
        }
        Ok(())
    }

    /// Has the handler run when the calling thread ends.
    pub fn arm(&self) {
        if let Ok(installed) = self.0.lock()
            && let Some(key) = *installed
        {
            // SAFETY: the key is ours while we hold the lock, and the value is only a mark.
            unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
        }
    }

    /// Ends the calls, which would crash once a library that holds us is unloaded.
    ///
    /// It never waits. If the lock is taken, a thread still runs our code, so this is the process
    /// exiting, and the key can stay.
    pub fn remove(&self) {
        if let Some(key) = self.0.try_lock().ok().and_then(|mut installed| installed.take()) {
            // SAFETY: the key was created, and nobody else has it any more.
            unsafe { libc::pthread_key_delete(key) };
        }
    }
}

/// Returns what it was.
pub fn set_cancellable(is_cancellable: bool) -> bool {
    /// `PTHREAD_CANCEL_ENABLE` is zero, and `PTHREAD_CANCEL_DISABLE` one.
    type IsDisabled = std::ffi::c_int;
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: IsDisabled, earlier: &mut IsDisabled) -> i32;
    }
    let mut earlier = 0;
    pthread_setcancelstate((!is_cancellable).into(), &mut earlier);
    earlier == 0
}

/// The lowest and the highest address of the stack that the thread was started on. It allocates.
pub fn stack_bounds() -> Option<(usize, usize)> {
    let (mut attributes, mut low, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only if the first call has filled them in.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0)
            .then_some(())?;
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some((low.addr(), low.addr() + size))
}
