//! Writing down where a process crashes after a request was made to fail.
//!
//! The heap may be in ruins by then, so this takes no lock and uses only the spare supply of memory.

use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::addresses::in_modules;
use crate::format::crash;
use crate::recorder::runtime::{guard, own_memory, settings};
use crate::recorder::sys::signals;
use crate::recorder::sys::stack::GuardedStack;
use crate::recorder::unwind;

/// Set once, by the thread that sets the handlers.
static FILE: OnceLock<PathBuf> = OnceLock::new();

/// A request is about to fail.
pub fn watch() {
    watch_from_now();
    #[cfg(retry_coverage_preload)]
    signals::retry_coverage_failing();
}

/// Call it late, so that a runtime which looks for handlers as it starts finds none.
pub fn watch_from_now() {
    without_heap(|| {
        FILE.get_or_init(|| {
            signals::watch_crashes(write);
            crash::path(&settings::get().out, std::process::id())
        });
    });
}

fn without_heap(work: impl FnOnce()) {
    own_memory::avoid_malloc(true);
    guard::run(|| {
        work();
        Some(())
    });
    own_memory::avoid_malloc(false);
}

fn write(signal: c_int) {
    let Some(path) = FILE.get().filter(|_| settings::is_own_process()) else { return };
    let Some(mut stack) = GuardedStack::new(256 << 10) else { return };
    stack.run(&mut || {
        without_heap(|| {
            let addresses = unwind::interrupted_addresses();
            _ = std::fs::write(path, crash::encode(signal, in_modules(&addresses)));
        });
    });
}
