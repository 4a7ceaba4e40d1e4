//! A normal exit: close the journal with exact totals, and turn it into rows of the CSV.
//!
//! Whatever fails here, the journal stays, and `retry-coverage report` picks it up.

use std::path::Path;
use std::{fs, io};

use memmap2::MmapOptions;

use crate::format::append::append;
use crate::format::journal::{self, Finished, Journal, Record};
use crate::format::row::{Row, Status};
use crate::recorder::registry::{self, Writer};
use crate::recorder::runtime::settings::{self, Settings};
use crate::recorder::runtime::{guard, health, mode};
use crate::recorder::{accounting, sys, unwind};
use crate::symbols::{self, Symbols};

const DELETED: &str = "a journal was deleted while its process ran; keep the output away from \
                       what the tests clean, and run again";

pub(super) extern "C" fn at_exit() {
    if health::is_forked_child() {
        return;
    }
    mode::stop();
    accounting::thread::unhook_exits();
    // The signal may have interrupted `malloc`, whose lock all that follows would wait for.
    // The journal then tells of a process that was killed, as in effect it was.
    if !sys::stack::is_in_signal_handler() {
        guard::run(finish);
    }
}

fn finish() -> Option<()> {
    let writer = registry::close()?;
    let path = writer.path().to_owned();
    let written = if path.try_exists().is_ok_and(|exists| !exists) {
        health::warn(format_args!("{}: {DELETED}", path.display()));
        on_worker(admit_deletion)
    } else {
        end_journal(writer)?;
        if settings::get().defer && executable_outlives_process() {
            return Some(());
        }
        let path = path.clone();
        on_worker(move || write_rows(&path))
    };
    let warn = |error| {
        health::warn(format_args!(
            "cannot write {}: {error}; this process's data stays in {}",
            settings::get().out.display(),
            path.display()
        ));
    };
    written.map_err(warn).ok()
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

fn on_worker(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    sys::worker::run(Box::new(|| guard::run(|| Some(work())).unwrap_or(Ok(()))))
}

fn write_rows(path: &Path) -> io::Result<()> {
    let (mut journal, spares) = (Journal::read(path)?, sys::loader::spare_paths());
    let symbols = Symbols::of(std::slice::from_ref(&journal), &spares, |_, _| ());
    symbols.name_tests(&mut journal);
    // The symbolizer maps the binary twice, and without room for that it leaves names or lines
    // out. The journal can still be resolved by a process that has the room.
    let binary = fs::metadata(&spares[0]).map_or(0, |binary| binary.len() as usize);
    MmapOptions::new().len(binary.saturating_mul(2)).no_reserve_swap().map_anon()?;
    let mut rows = symbols::rows(&journal, &symbols);
    // A kill before the journal is gone leaves both. The id tells a reader that they are one.
    rows[0].test = journal::id_of(path).unwrap_or_default();
    append(&settings::get().out, &rows)?;
    fs::remove_file(path)
}

/// Without these rows, the other processes' would pass for the whole run.
fn admit_deletion() -> io::Result<()> {
    let Settings { package, out, .. } = settings::get();
    let events =
        [(Status::Started, &**package), (Status::Incomplete, DELETED), (Status::Finished, "")];
    append(out, &events.map(|(status, detail)| Row::event(status, detail)))
}
