//! Turning one process's journal into rows.

mod commands;
mod high_water;
mod key_rows;
mod programs;
mod refusals;

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use crate::Kind;
use crate::format::append::append;
use crate::format::journal::{self, Journal, Residency, Timeline};
use crate::format::row::{Numbers, Row, Status};
use crate::symbols::{Defect, Means, Stack, Symbols, name_tests};

/// Appends the rows of an ended process to a CSV, and deletes its journal. `spares` are as for
/// [`Symbols::of`], and `ran` as for [`fact_rows`]. `confirm` may still refuse once the symbols are resolved.
pub fn turn_into_rows(
    path: &Path,
    csv: &Path,
    spares: &[PathBuf],
    ran: Option<SystemTime>,
    confirm: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let mut journal = Journal::read(path)?;
    let symbols = Symbols::of(std::slice::from_ref(&journal), spares, &Means::default(), |_, _| ());
    name_tests(&mut journal, &symbols);
    confirm()?;
    let mut rows = rows(&journal, &symbols, ran);
    // A kill before the journal is gone leaves both. The id tells a reader that they are one.
    rows[0].test = journal::id_of(path).unwrap_or_default();
    append(csv, &rows)?;
    fs::remove_file(path)
}

/// What a reader needs in order to judge a process's stacks: where its Rust was compiled, and when it
/// ran, unless that was just now.
pub fn fact_rows(
    journal: &Journal,
    symbols: &Symbols,
    ran: Option<SystemTime>,
) -> Vec<Row<'static>> {
    let folders = symbols.build_folders(journal).into_iter();
    let folders = folders.map(|it| Row::event(Status::BuiltIn, it.to_string_lossy().into_owned()));
    let micros = ran.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map(|it| it.as_micros());
    // With its unit, so that no spreadsheet rounds it.
    let time = micros.map(|micros| Row::event(Status::RanAt, format!("{micros}us")));
    folders.chain(time).map(|row| Row { root: symbols.root(journal).into(), ..row }).collect()
}

/// The process's rows. `started` is first and `finished` last, so a file cut between two rows shows.
pub fn rows<'a>(journal: &'a Journal, symbols: &Symbols, ran: Option<SystemTime>) -> Vec<Row<'a>> {
    let mut rows = vec![Row::event(Status::Started, journal.process.package.as_str())];
    rows.extend(journal.root.as_ref().map(|_| Row::event(Status::Preloaded, "")));
    rows.extend(journal.losses().map(|loss| Row::event(Status::Incomplete, loss)));
    rows.extend(defects(journal, symbols));
    for note in &journal.notes {
        let status = if note.incomplete { Status::Incomplete } else { Status::Warning };
        let numbers = Numbers { count: note.count, ..Numbers::default() };
        rows.push(Row { kind: note.kind, numbers, ..Row::event(status, note.message.as_str()) });
    }
    for usage in &journal.usages {
        let mut row = Row {
            kind: usage.kind,
            label: journal.name(usage.label),
            ..Row::event(Status::Usage, "")
        };
        row.numbers.peak_bytes = Some(usage.peak);
        row.numbers.reserved_bytes = Some(usage.reserved);
        row.numbers.gap_bytes = Some(usage.gap);
        rows.push(row);
    }
    rows.extend(
        journal
            .timelines
            .iter()
            .map(|timeline| Row { package: &journal.process.package, ..timeline_row(timeline) }),
    );
    rows.extend(resident_row(journal));
    for held in &journal.held {
        let site = symbols.at(journal, &format!("consumer::{}", held.site.step), &held.site);
        let stack = Stack::of_frames([&site]);
        let bytes = Some(held.bytes);
        rows.push(Row {
            kind: held.kind,
            call_stack: stack.text().into(),
            numbers: Numbers {
                count: 1,
                bytes,
                max_bytes: bytes,
                peak_bytes: bytes,
                ..Numbers::default()
            },
            label: journal.name(held.label),
            test: journal.name(held.test),
            package: &journal.process.package,
            ..Row::event(Status::Leaked, "")
        });
    }
    let nodes = symbols.of_nodes(journal);
    rows.extend(programs::rows(journal, &nodes));
    rows.extend(key_rows::of(journal, symbols, &nodes));
    let program = journal.modules.first().map_or("", |program| file_name(&program.path));
    rows.extend(refusals::rows(
        journal,
        symbols,
        &format!("{program}, process {}", journal.process.pid),
    ));
    commands::fill_in(journal, symbols, &nodes, &mut rows);
    // Without its program, nothing says which project a journal is of.
    let defect = journal.program().and_then(|program| symbols.defect(journal, program));
    let root = if defect == Some(Defect::Changed) { String::new() } else { symbols.root(journal) };
    rows.extend(fact_rows(journal, symbols, ran).into_iter().filter(|_| !root.is_empty()));
    for row in rows.iter_mut().filter(|row| !row.call_stack.is_empty() || !row.scope.is_empty()) {
        row.root = root.clone().into();
    }
    if journal.is_live {
        let who = if journal.finished { "a forked child of " } else { "" };
        rows.push(Row::event(Status::Incomplete, format!(
            "{who}{program} was still running, so it may allocate more than was recorded; have the command wait for it"
        )));
    }
    rows.push(if journal.finished || journal.is_live {
        Row::event(Status::Finished, "")
    } else {
        Row::event(Status::Killed, program)
    });
    rows
}

fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

fn timeline_row(Timeline { kind, samples }: &Timeline) -> Row<'static> {
    let points: Vec<_> =
        samples.iter().map(|at| format!("{}/{}/{}", at.micros, at.live, at.reserved)).collect();
    let mut row = Row { kind: *kind, ..Row::event(Status::Timeline, points.join(" ")) };
    row.numbers.peak_bytes = samples.iter().map(|sample| sample.live).max();
    row
}

/// It has the `peak_bytes` of the HOST timeline, so that a merge keeps both from one process.
fn resident_row(journal: &Journal) -> Option<Row<'_>> {
    let Residency { peak, samples } = journal.residency.as_ref()?;
    let host = journal.timelines.iter().find(|it| it.kind == Kind::Host).map(timeline_row);
    let host = host.unwrap_or_else(|| Row::event(Status::Timeline, ""));
    let points = Vec::from_iter(samples.iter().map(|at| format!("{}/{}", at.micros, at.bytes)));
    let numbers = Numbers { most_bytes: Some(*peak), max_bytes: journal.anonymous, ..host.numbers };
    let package = &journal.process.package;
    Some(Row { numbers, package, ..Row::event(Status::Resident, points.join(" ")) })
}

fn defects<'a>(journal: &Journal, symbols: &Symbols) -> impl Iterator<Item = Row<'a>> {
    journal.modules.iter().filter_map(|module| {
        let (name, is_program) = (file_name(&module.path), journal.program() == Some(module));
        let defect = symbols.defect(journal, module)?;
        let status = match defect {
            _ if is_program && defect.is_grave() => Status::Incomplete,
            // With preloading, any module may be the one that allocated.
            Defect::Changed | Defect::OwnAllocator | Defect::Stripped(true)
                if journal.root.is_some() =>
            {
                Status::Incomplete
            }
            _ if is_program || defect == Defect::Changed || journal.root.is_some() => {
                Status::Warning
            }
            // Libraries are usually shipped so, and only the preload library is told which are the project's.
            _ => return None,
        };
        Some(Row::event(status, format!("{name} {}", defect.advice())))
    })
}
