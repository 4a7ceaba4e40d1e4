//! A process ends by itself: close the journal with exact totals, and see that it becomes rows.
//!
//! Whatever fails here, the journal stays, and `retry-coverage report` picks it up.

use std::mem::ManuallyDrop;

use super::csv;
use crate::Kind;
use crate::format::children::Question;
use crate::format::journal::{Finished, Note, Record};
use crate::recorder::registry::{self, Writer};
use crate::recorder::runtime::{guard, health, mode, own_memory, settings};
use crate::recorder::sys::stack::GuardedStack;
use crate::recorder::{accounting, sys, unwind};

const DELETED: &str = "a journal was deleted while its process ran; keep the output \
                                  away from what the tests clean, and run again";

const LOADER_LOCKED: &str = "a callback of dl_iterate_phdr kept the loader's lock, so some stacks \
    lack frames; do not wait in such a callback, or use glibc 2.35 or later";

const STACK_BYTES: usize = 256 << 10;

/// False in a child, which after `vfork` even shares our memory, and in a signal handler that has
/// interrupted the recorder.
pub fn may_finish() -> bool {
    !guard::is_set() && settings::is_own_process() && !health::is_forked_child()
}

pub extern "C" fn at_exit() {
    if !may_finish() {
        return;
    }
    #[cfg(retry_coverage_preload)]
    measure_mappings();
    mode::stop();
    accounting::thread::unhook_exits();
    guard::run(|| {
        let mut writer = registry::close()?;
        if writer.path().try_exists().is_ok_and(|exists| !exists) {
            health::warn(format_args!("{}: {DELETED}", writer.path().display()));
            return csv::admit_loss(writer.path(), DELETED);
        }
        let Ended { is_whole, is_in_handler } = end_journal(&mut writer);
        // Even freeing the writer's memory could wait for the lock of `malloc`.
        let writer = ManuallyDrop::new(writer);
        let path = writer.path();
        match settings::get().defer {
            _ if is_in_handler || !is_whole => None,
            true if executable_outlives_process() => None,
            true => registry::command::ask(Question::Resolve, path).map(drop),
            false => csv::write_rows(path),
        }
    });
}

/// Calls `exec` with the journal finished, and takes that back if it returns.
#[cfg(retry_coverage_preload)]
pub fn around_exec(exec: impl Fn() -> i32) -> i32 {
    use crate::format::journal::Exec;

    let attempt = |writer: &mut Writer| {
        writer.write(&Record::Exec(Exec { has_failed: false }))?;
        end_journal(writer);
        let outcome = (exec(), sys::process::errno());
        writer.write(&Record::Exec(Exec { has_failed: true }));
        Some(outcome)
    };
    may_finish().then(measure_mappings);
    match may_finish().then(|| guard::run(|| registry::with_writer_in_time(attempt))).flatten() {
        Some((code, errno)) => {
            sys::process::set_errno(errno);
            code
        }
        None => exec(),
    }
}

/// A signal handler may have a tiny stack, and may have interrupted `malloc`.
#[cfg(retry_coverage_preload)]
fn measure_mappings() -> Option<()> {
    use accounting::mappings;

    (mode::get().is_recording() && mappings::overlaps(&(0..usize::MAX))).then_some(())?;
    let mut is_in_handler = true;
    guard::run(|| {
        let mut look = || is_in_handler = sys::unwinder::is_in_signal_handler();
        GuardedStack::new(STACK_BYTES).map(|mut stack| stack.run(&mut look))
    });
    (!is_in_handler).then(|| mappings::measure(0..usize::MAX))
}

#[derive(Default)]
struct Ended {
    is_whole: bool,
    is_in_handler: bool,
}

/// A signal handler that calls this may have a tiny stack, and may have interrupted `malloc`.
fn end_journal(writer: &mut Writer) -> Ended {
    let mut ended = Ended::default();
    let mut write = || {
        ended.is_in_handler = sys::unwinder::is_in_signal_handler();
        own_memory::avoid_malloc(ended.is_in_handler);
        let written = guard::run(|| {
            if sys::loader::has_given_up() {
                writer.write(&Record::Note(Note::loss(Kind::Host, LOADER_LOCKED.into())))?;
            }
            accounting::write_totals(writer)?;
            unwind::notes().into_iter().try_for_each(|note| writer.write(&Record::Note(note)))?;
            writer.write(&Record::Finished(Finished { micros: settings::micros_since_start() }))
        });
        own_memory::avoid_malloc(false);
        ended.is_whole = written.is_some();
    };
    match GuardedStack::new(STACK_BYTES) {
        Some(mut stack) => stack.run(&mut write),
        None => write(),
    }
    ended
}

/// False for a doctest, which rustdoc deletes once it has run. A suite may have more of those than
/// `run` can keep open.
fn executable_outlives_process() -> bool {
    std::env::current_exe()
        .is_ok_and(|path| path.exists() && !path.to_string_lossy().contains("rustdoctest"))
}
