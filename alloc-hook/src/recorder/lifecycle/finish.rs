//! A normal exit: close the journal with exact totals, and see that it becomes rows of the CSV.
//!
//! Whatever fails here, the journal stays, and `retry-coverage report` picks it up.

use super::csv;
use crate::format::children::Question;
use crate::format::journal::{Finished, Record};
use crate::recorder::registry::{self, Writer};
use crate::recorder::runtime::{guard, health, mode, settings};
use crate::recorder::{accounting, sys, unwind};

const DELETED: &str = "a journal was deleted while its process ran; keep the output \
                                  away from what the tests clean, and run again";

pub(super) extern "C" fn at_exit() {
    if health::is_forked_child() {
        return;
    }
    mode::stop();
    accounting::thread::unhook_exits();
    // The signal may have interrupted `malloc`, whose lock all that follows would wait for.
    // The journal then tells of a process that was killed, as in effect it was.
    if !sys::unwinder::is_in_signal_handler() {
        guard::run(finish);
    }
}

fn finish() -> Option<()> {
    let writer = registry::close()?;
    let path = writer.path().to_owned();
    if path.try_exists().is_ok_and(|exists| !exists) {
        health::warn(format_args!("{}: {DELETED}", path.display()));
        return csv::admit_loss(&path, DELETED);
    }
    end_journal(writer)?;
    match settings::get().defer {
        true if executable_outlives_process() => Some(()),
        true => registry::command::ask(Question::Resolve, &path).map(drop),
        false => csv::write_rows(&path),
    }
}

fn end_journal(mut writer: Writer) -> Option<()> {
    accounting::write_totals(&mut writer)?;
    unwind::notes().into_iter().try_for_each(|note| writer.write(&Record::Note(note)))?;
    writer.write(&Record::Finished(Finished { micros: settings::micros_since_start() }))
}

/// False for a doctest, which rustdoc deletes once it has run. A suite may have more of those than
/// `run` can keep open.
fn executable_outlives_process() -> bool {
    std::env::current_exe()
        .is_ok_and(|path| path.exists() && !path.to_string_lossy().contains("rustdoctest"))
}
