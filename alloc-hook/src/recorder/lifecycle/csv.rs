//! Writing the CSV from inside the process, where no command will.

use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use memmap2::MmapOptions;

use crate::format::append::append;
use crate::format::row::{Row, Status};
use crate::recorder::runtime::settings::{self, Settings};
use crate::recorder::runtime::{guard, health};
use crate::recorder::sys;
use crate::symbols;

pub fn write_rows(journal: &Path) -> Option<()> {
    let path = journal.to_owned();
    on_worker(journal, move || {
        let spares = sys::loader::spare_paths();
        // Without room to map the binary, the symbolizer leaves names or lines out. The journal can
        // still be resolved by a process that has the room.
        let had_room = || {
            let binary = fs::metadata(&spares[0]).map_or(0, |binary| binary.len() as usize);
            MmapOptions::new().len(binary.saturating_mul(2)).no_reserve_swap().map_anon().map(drop)
        };
        symbols::turn_into_rows(
            &path,
            &settings::get().out,
            &spares,
            Some(SystemTime::now()),
            had_room,
        )
    })
}

/// Without these rows, the other processes' would pass for the whole run.
pub fn admit_loss(journal: &Path, loss: &'static str) -> Option<()> {
    on_worker(journal, move || {
        let Settings { package, out, .. } = settings::get();
        let events =
            [(Status::Started, &**package), (Status::Incomplete, loss), (Status::Finished, "")];
        append(out, &events.map(|(status, detail)| Row::event(status, detail)))
    })
}

fn on_worker(journal: &Path, work: impl FnOnce() -> io::Result<()> + Send + 'static) -> Option<()> {
    let warn = |error| {
        let (out, journal) = (settings::get().out.display(), journal.display());
        health::warn(format_args!(
            "cannot write {out}: {error}; this process's data stays in {journal}"
        ));
    };
    sys::worker::run(Box::new(|| guard::run(|| Some(work())).unwrap_or(Ok(())))).map_err(warn).ok()
}
