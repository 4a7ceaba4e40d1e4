//! When the recorder cannot go on: it stops, marks the data incomplete and warns once.

use std::collections::TryReserveError;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::{fmt, io};

use super::{mode, os};
use crate::data::journal::Loss;
use crate::data::text::visible;

/// The byte of losses in the journal's header.
static LOSSES: OnceLock<&'static AtomicU8> = OnceLock::new();
/// Those from before there was a journal.
static EARLY_LOSSES: AtomicU8 = AtomicU8::new(0);
static WARNED: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);

/// Prints the process's one warning. The thread must be busy, as this allocates.
pub(super) fn warn(message: fmt::Arguments<'_>) {
    if !WARNED.swap(true, Relaxed) {
        os::write_stderr(&format!("retry-coverage: warning: {}\n", visible(&message.to_string())));
    }
}

pub(super) fn mark(loss: Loss) {
    LOSSES.get().copied().unwrap_or(&EARLY_LOSSES).fetch_or(loss as u8, Relaxed);
}

pub(super) fn keep_losses_in(byte: &'static AtomicU8) {
    LOSSES.get_or_init(|| byte).fetch_or(EARLY_LOSSES.load(Relaxed), Relaxed);
}

pub(super) fn stop(loss: Loss, cause: fmt::Arguments<'_>) {
    mode::stop();
    mark(loss);
    warn(format_args!("{cause}; recording has stopped, and the program runs on"));
}

/// Stops recording if one of its tables could not grow.
pub(super) fn room(reserved: Result<(), TryReserveError>) -> Option<()> {
    reserved.ok().or_else(out_of_memory)
}

pub(super) fn out_of_memory<T>() -> Option<T> {
    stop(Loss::OutOfMemory, format_args!("the recorder is out of memory"));
    None
}

pub(super) fn journal_failed(path: &Path, error: &io::Error) {
    match error.kind() {
        io::ErrorKind::OutOfMemory => _ = out_of_memory::<()>(),
        _ => stop(Loss::Unwritable, format_args!("cannot write {}: {error}", path.display())),
    }
}

/// Runs in a new child, which shares the parent's journal and has copies of its locks and counts.
pub(super) extern "C" fn forked_child() {
    mode::stop();
    FORKED.store(true, Relaxed);
}

pub(super) fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

/// An allocation was made at this scope depth after recording had stopped.
#[cold]
pub(super) fn unrecorded(depth: u32) {
    if depth == 0 && is_forked_child() {
        mark(Loss::ForkedChild);
    }
}
