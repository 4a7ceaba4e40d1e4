//! Seeing the signal of a crash once, before whatever the program has set up for it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

const SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

struct Watch {
    observer: fn(c_int),
    /// What the program had for each of [`SIGNALS`].
    earlier: [libc::sigaction; SIGNALS.len()],
}

/// Set before the handlers are.
static WATCH: OnceLock<Watch> = OnceLock::new();

/// Call it once. `observer` runs in a signal handler. Does not allocate.
pub fn watch_crashes(observer: fn(c_int)) {
    // SAFETY: all zeroes is a valid action, and `handle` has the form that `SA_SIGINFO` asks for.
    unsafe {
        let ask = |signal| {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action
        };
        WATCH.get_or_init(|| Watch { observer, earlier: SIGNALS.map(ask) });
        let mut ours: libc::sigaction = mem::zeroed();
        ours.sa_sigaction = (handle as *const ()).addr();
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in SIGNALS {
            libc::sigaction(signal, &ours, ptr::null_mut());
        }
    }
}

extern "C" fn handle(signal: c_int, about: &libc::siginfo_t, _: *mut c_void) {
    let (Some(watch), Some(at)) = (WATCH.get(), SIGNALS.iter().position(|&it| it == signal)) else {
        return;
    };
    // SAFETY: the action is one that the kernel gave.
    unsafe { libc::sigaction(signal, &watch.earlier[at], ptr::null_mut()) };
    (watch.observer)(signal);
    // A fault happens again on return. A signal that was sent does not, and nor does a trap.
    if about.si_code <= 0 || signal == libc::SIGTRAP {
        // SAFETY: it has no preconditions. The signal waits until this handler has returned.
        unsafe { libc::raise(signal) };
    }
}

/// With no handler of the program's.
#[cfg(retry_coverage_preload)]
pub fn end_process() {
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(libc::SIGKILL) };
}

/// A place for a debugger's breakpoint, which is reached just before a request is made to fail.
#[cfg(retry_coverage_preload)]
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn retry_coverage_failing() {
    // SAFETY: it is only a comment, which keeps the call from being removed.
    unsafe { std::arch::asm!("/* failing */", options(nomem, nostack, preserves_flags)) };
}
