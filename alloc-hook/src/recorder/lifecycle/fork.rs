//! Recording a forked child as a process of its own.
//!
//! Most children only call `exec`, so one gets a journal when it first enters the recorder. It
//! keeps its parent's names, scopes and modules, which the running code still refers to, and counts
//! from zero. The blocks that it inherits stay the parent's.
//!
//! Only the preload library does this, as only it can finish a journal at `_exit` and `exec`.

use std::io;

use super::start;
use crate::format::journal::Loss;
use crate::preloaded::IS_LIBRARY;
use crate::recorder::probes::{injection, limit};
use crate::recorder::runtime::mode::{self, Restart};
use crate::recorder::runtime::{guard, health, settings};
use crate::recorder::sys::process;
use crate::recorder::sys::stack::GuardedStack;
use crate::recorder::{accounting, registry, unwind};

/// Without optimisation, fresh tables pass over the stack several times.
const STACK_BYTES: usize = 8 << 20;

/// Call it after the loader's gate is set up, so that this one closes first.
pub(super) fn watch() -> io::Result<()> {
    extern "C" fn before() {
        registry::FORKS.close();
    }
    extern "C" fn in_parent() {
        registry::FORKS.open();
    }
    extern "C" fn in_child() {
        registry::FORKS.open_in_child();
        let can_go_on = IS_LIBRARY && !guard::is_set() && registry::is_idle();
        if can_go_on && mode::forked() {
            accounting::thread::forget_table();
            unwind::forget_last_stack();
        }
        health::forked_child();
    }
    process::call_around_fork(before, in_parent, in_child)
}

/// Starts the child's recording, unless another thread is first.
pub fn restart() {
    let Some(restart) = mode::restart() else { return start::wait_for_start() };
    let mut is_recording = None;
    guard::run(|| {
        GuardedStack::new(STACK_BYTES)?.run(&mut || is_recording = guard::run(|| open(&restart)));
        Some(())
    });
    if is_recording.is_none() {
        health::mark(Loss::ForkedChild);
    }
    restart.end(is_recording.is_some());
}

fn open(restart: &Restart) -> Option<()> {
    accounting::renew(restart).ok()?;
    unwind::renew(restart);
    injection::renew(restart);
    #[cfg(retry_coverage_preload)]
    crate::recorder::probes::damage::renew(restart);
    limit::renew();
    let (path, about) = start::describe(settings::get());
    registry::reopen(restart, path, about).ok()?;
    settings::adopt();
    health::adopt();
    Some(())
}
