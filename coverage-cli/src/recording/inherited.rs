//! What this process was started with, which the command gets in its turn.
//!
//! Before `main`, std ignores `SIGPIPE` and opens any closed standard stream. It also gives a child
//! the default for `SIGPIPE`, and our own handlers make it the default for other signals.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use nix::libc;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};

/// A bit for each signal that was ignored, and for each standard stream that was closed.
static IGNORED: AtomicU32 = AtomicU32::new(0);
static CLOSED: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = look;

extern "C" fn look() {
    // SAFETY: all zeroes is a valid action, and the first two calls only ask.
    unsafe {
        for signal in Signal::iterator() {
            let mut action = std::mem::zeroed::<libc::sigaction>();
            libc::sigaction(signal as _, std::ptr::null(), &mut action);
            IGNORED.fetch_or(
                u32::from(action.sa_sigaction == libc::SIG_IGN) << signal as u32,
                Relaxed,
            );
        }
        for stream in 0..3 {
            CLOSED.fetch_or(u32::from(libc::fcntl(stream, libc::F_GETFD) < 0) << stream, Relaxed);
        }
        // While this is ignored, no child can be waited for.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

pub fn was_ignored(signal: Signal) -> bool {
    IGNORED.load(Relaxed) >> signal as u32 & 1 == 1
}

pub fn pass_on(command: &mut Command) {
    // SAFETY: between `fork` and `exec`, this calls only functions that are safe in a signal handler.
    unsafe {
        command.pre_exec(|| {
            for signal in Signal::iterator().filter(|&it| was_ignored(it)) {
                libc::signal(signal as _, libc::SIG_IGN);
            }
            for stream in (0..3).filter(|stream| CLOSED.load(Relaxed) >> stream & 1 == 1) {
                libc::close(stream);
            }
            Ok(())
        });
    }
}

/// Has a command start with every signal blocked.
pub fn block_signals(command: &mut Command) {
    // SAFETY: as in `pass_on`.
    unsafe { command.pre_exec(|| Ok(SigSet::all().thread_block()?)) };
}

/// For a command that is run many times and often crashes: it dumps no core, and ends if the calling
/// thread does, even by `SIGKILL`.
pub fn make_disposable(command: &mut Command) {
    // SAFETY: as in `pass_on`. Both are plain system calls.
    unsafe {
        command.pre_exec(|| {
            setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
            Ok(set_pdeathsig(Signal::SIGKILL)?)
        })
    };
}
