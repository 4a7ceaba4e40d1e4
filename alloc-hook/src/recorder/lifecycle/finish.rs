//! A normal exit: close the journal with exact totals, and turn it into rows of the CSV.
//!
//! Whatever fails here, the journal stays, and `retry-coverage report` picks it up.

use std::path::Path;
use std::{fs, io};

use memmap2::MmapOptions;

use crate::format::append::Append;
use crate::format::journal::{self, Finished, Journal, Record};
use crate::format::row::{Row, Status};
use crate::recorder::registry::{self, Writer};
use crate::recorder::runtime::settings::{self, Settings};
use crate::recorder::runtime::{guard, health, mode, own_memory};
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
        on_expendable_thread(admit_deletion)
    } else {
        end_journal(writer)?;
        if settings::get().defer && executable_outlives_process() {
            return Some(());
        }
        on_expendable_thread(|append| write_rows(&path, append))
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

/// Runs `work` on a thread that ends on the spot if memory runs out. This thread owns the append,
/// so rows that were half written are still taken back, and the file's lock is released.
fn on_expendable_thread(work: impl Fn(&mut Append<'_>) -> io::Result<()> + Sync) -> io::Result<()> {
    let mut append = Append::to(&settings::get().out);
    let mut outcome = Err(io::ErrorKind::OutOfMemory.into());
    sys::thread::run_on_fresh_thread(&mut || {
        // SAFETY: this thread starts no other, and shares only what it borrows from ours.
        #[allow(unsafe_code)]
        unsafe {
            own_memory::make_thread_expendable();
        }
        outcome = guard::run(|| Some(work(&mut append))).unwrap_or(Ok(()));
    })?;
    outcome
}

fn write_rows(path: &Path, append: &mut Append<'_>) -> io::Result<()> {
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
    append.write(&rows)?;
    fs::remove_file(path)
}

/// Without these rows, the other processes' would pass for the whole run.
fn admit_deletion(append: &mut Append<'_>) -> io::Result<()> {
    let Settings { package, .. } = settings::get();
    let events =
        [(Status::Started, &**package), (Status::Incomplete, DELETED), (Status::Finished, "")];
    append.write(&events.map(|(status, detail)| Row::event(status, detail)))
}
