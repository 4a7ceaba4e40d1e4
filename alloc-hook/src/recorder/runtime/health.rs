//! When the recorder cannot go on: it stops, marks the data incomplete and warns once.

use std::collections::TryReserveError;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16};
use std::{fmt, io};

use super::mode;
use crate::format::journal::Loss;
use crate::format::text::visible;
use crate::recorder::sys::process;

/// What has gone wrong so far.
struct Health {
    losses: Losses,
    has_warned: AtomicBool,
    /// The file that was stderr at the start.
    stderr: OnceLock<Option<(libc::dev_t, libc::ino_t)>>,
    is_forked_child: AtomicBool,
    /// False in any child with memory of its own, even one that ran no fork handler.
    is_original: OnceLock<Option<&'static AtomicBool>>,
}

/// A list that ends in the header of the newest journal, as a forked child gets one of its own.
struct Losses {
    flags: &'static AtomicU16,
    next: OnceLock<&'static Losses>,
}

impl Losses {
    fn last(&self) -> &Self {
        self.next.get().map_or(self, |next| next.last())
    }
}

/// Those from before there was a journal.
static EARLY_LOSSES: AtomicU16 = AtomicU16::new(0);

/// Lasts as long as the process. It takes no lock, so it can be told of a fault under any.
static HEALTH: Health = Health {
    losses: Losses { flags: &EARLY_LOSSES, next: OnceLock::new() },
    has_warned: AtomicBool::new(false),
    stderr: OnceLock::new(),
    is_forked_child: AtomicBool::new(false),
    is_original: OnceLock::new(),
};

/// Call it as the recorder starts.
pub fn note_process() {
    HEALTH.is_original.get_or_init(process::flag_that_fork_clears);
    HEALTH.stderr.get_or_init(process::stderr_identity);
}

/// Prints the process's one warning. This allocates, so the reentrancy guard must be set.
pub fn warn(message: fmt::Arguments<'_>) {
    // A program that has closed stderr may have opened its data as that descriptor.
    let is_same = HEALTH.stderr.get().is_none_or(|&first| first == process::stderr_identity());
    if is_same && !HEALTH.has_warned.swap(true, Relaxed) {
        let message = message.to_string();
        process::write_stderr(&format!("retry-coverage: warning: {}\n", visible(&message)));
    }
}

pub fn mark(loss: Loss) {
    let twice = u16::from_ne_bytes([loss as u8; 2]);
    HEALTH.losses.last().flags.fetch_or(twice, Relaxed);
}

pub fn keep_losses_in(flags: &'static AtomicU16) {
    HEALTH
        .losses
        .last()
        .next
        .get_or_init(|| Box::leak(Box::new(Losses { flags, next: OnceLock::new() })));
    flags.fetch_or(EARLY_LOSSES.load(Relaxed), Relaxed);
}

pub fn stop(loss: Loss, cause: fmt::Arguments<'_>) {
    mode::stop();
    mark(loss);
    warn(format_args!("{cause}; recording has stopped, and the program runs on"));
}

/// Stops recording if one of its tables could not grow.
pub fn stop_if_full<T>(reserved: Result<T, TryReserveError>) -> Option<T> {
    reserved.ok().or_else(out_of_memory)
}

pub fn out_of_memory<T>() -> Option<T> {
    stop(Loss::OutOfMemory, format_args!("the recorder is out of memory"));
    None
}

pub fn journal_failed(path: &Path, error: &io::Error) {
    match error.kind() {
        io::ErrorKind::OutOfMemory => _ = out_of_memory::<()>(),
        _ => stop(Loss::Unwritable, format_args!("cannot write {}: {error}", path.display())),
    }
}

/// Runs in a new child, which shares the parent's journal and has copies of its locks and counts.
pub extern "C" fn forked_child() {
    mode::stop();
    HEALTH.is_forked_child.store(true, Relaxed);
}

/// The child has a journal and locks of its own now.
pub fn adopt() {
    HEALTH.is_original.get().and_then(|it| it.map(|it| it.store(true, Relaxed)));
    HEALTH.is_forked_child.store(false, Relaxed);
}

/// Whether this is a child that still shares its parent's journal.
pub fn is_forked_child() -> bool {
    // After `_Fork` or a raw `clone`, the first sign is that the child has something new to record.
    if HEALTH.is_original.get().is_some_and(|it| it.is_some_and(|it| !it.load(Relaxed)))
        && mode::stop()
    {
        forked_child();
        mark(Loss::ForkedChild);
    }
    HEALTH.is_forked_child.load(Relaxed)
}

/// An allocation was made at this scope depth after recording had stopped.
#[cold]
pub fn unrecorded(depth: u32) {
    // One in a scope is no hole, but an experiment that could not refuse it proves nothing.
    if (depth == 0 || mode::get().may_refuse()) && is_forked_child() {
        mark(Loss::ForkedChild);
    }
}
