//! The reentrancy guard, which says that a thread is inside the recorder.
//!
//! What such a thread allocates is the recorder's own, or a signal handler's. It is not recorded.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use super::{health, mode};
use crate::ambient::Ambient;
use crate::format::journal::Loss;
use crate::recorder::sys::{process, thread};

thread_local! {
    // Constant and without a destructor, so it works in every thread-local's `Drop`.
    static IS_SET: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub fn is_set() -> bool {
    IS_SET.get()
}

/// Runs recorder code that may allocate, make system calls or panic, and hides all three from the
/// program. Calls may nest.
pub fn run<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    let was_set = IS_SET.replace(true);
    // The preload library would take what we allocate for the program's.
    let was_muted = mode::get().is_forwarding().then(|| Ambient::set_muted(true));
    let errno = process::errno();
    // Our system calls would act on a pending `pthread_cancel`, which `malloc` never does.
    let could_cancel = !was_set && thread::set_cancellable(false);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        health::stop(Loss::Panicked, format_args!("the recorder panicked"));
        None
    });
    if could_cancel {
        thread::set_cancellable(true);
    }
    process::set_errno(errno);
    was_muted.map(Ambient::set_muted);
    IS_SET.set(was_set);
    outcome
}

/// Like [`run`], for work that takes a lock. It does not run where that could never be released:
/// on a thread that is inside the recorder already, or in a forked child.
pub fn run_locking<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    if is_set() || health::is_forked_child() { None } else { run(work) }
}
