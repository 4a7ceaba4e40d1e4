//! A thread for the work at exit, which can be given up if it runs out of memory.
//!
//! The thread that exits may have a tiny stack, and std's threads need thread-locals that are gone by
//! then. With signals blocked, a file size limit is an error instead of a kill, and the program's
//! handlers do not run on a thread that it never started.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Condvar, Mutex};
use std::{io, ptr};

use super::process::registered;

type Work = Box<dyn FnOnce() -> io::Result<()> + Send>;

enum Outcome {
    Ended(io::Result<()>),
    GivenUp,
}

/// A process exits once, so it has one worker. Neither of these allocates.
static OUTCOME: Mutex<Option<Outcome>> = Mutex::new(None);
static HAS_OUTCOME: Condvar = Condvar::new();

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

fn report(outcome: Outcome) {
    if let Ok(mut slot) = OUTCOME.lock() {
        *slot = Some(outcome);
    }
    HAS_OUTCOME.notify_one();
}

/// On the worker, this never returns. The thread sleeps with its frames intact until the process ends.
pub fn give_up_if_worker() {
    if IS_WORKER.get() {
        report(Outcome::GivenUp);
        loop {
            // SAFETY: it has no preconditions.
            unsafe { libc::pause() };
        }
    }
}

extern "C" fn start(work: *mut c_void) -> *mut c_void {
    let mut signals = MaybeUninit::uninit();
    // SAFETY: the set is filled before it is read, and `run` has given the box away.
    let work = unsafe {
        libc::sigfillset(signals.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), ptr::null_mut());
        Box::from_raw(work.cast::<Work>())
    };
    IS_WORKER.set(true);
    report(Outcome::Ended(work()));
    ptr::null_mut()
}

/// Runs `work` on a large stack, and waits until it has ended or was given up.
pub fn run(work: Work) -> io::Result<()> {
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each value is initialised by the call before the one that reads it.
    let thread = unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), 8 << 20);
        let work = Box::into_raw(Box::new(work)).cast();
        let code = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), start, work);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        registered(code)?;
        thread.assume_init()
    };
    let slot = OUTCOME.lock().ok();
    let slot = slot.and_then(|slot| HAS_OUTCOME.wait_while(slot, |it| it.is_none()).ok());
    let Some(Outcome::Ended(result)) = slot.and_then(|mut slot| slot.take()) else {
        return Err(io::ErrorKind::OutOfMemory.into());
    };
    // SAFETY: the thread is ours to join. Our code may be unloaded next, so it must have left it.
    unsafe { libc::pthread_join(thread, ptr::null_mut()) };
    result
}
