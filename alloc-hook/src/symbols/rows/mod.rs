//! Turning one process's journal into rows.

mod commands;
mod holdings;
mod key_rows;
mod refusals;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::Kind;
use crate::format::frame::SEPARATOR;
use crate::format::journal::{Journal, Residency, Timeline};
use crate::format::row::{Numbers, Row, Status};
use crate::symbols::{Flaw, Stack, Symbols, evidence};
pub use refusals::is_fixture;

/// The process's rows. `started` is first and `finished` last, so a file cut between two rows shows.
pub fn rows<'a>(journal: &'a Journal, symbols: &Symbols) -> Vec<Row<'a>> {
    let mut rows = vec![Row::event(Status::Started, journal.process.package.as_str())];
    rows.extend(journal.losses().map(|loss| Row::event(Status::Incomplete, loss)));
    rows.extend(flaws(journal, symbols));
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
            test_frames: stack.test_frames(),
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
    rows.extend(evidence::rows(journal, symbols));
    rows.extend(impl_rows(journal, symbols));
    rows.extend(key_rows::of(journal, symbols));
    let program = journal.modules.first().map_or("", |program| file_name(&program.path));
    rows.extend(refusals::rows(
        journal,
        symbols,
        &format!("{program}, process {}", journal.process.pid),
    ));
    commands::fill_in(journal, symbols, &mut rows);
    rows.push(if journal.finished {
        Row::event(Status::Finished, "")
    } else {
        Row::event(Status::Killed, program)
    });
    rows
}

/// For each `impl` header that is a part of its functions' identity, the frames written under it.
pub fn impl_rows<'a>(journal: &Journal, symbols: &Symbols) -> impl Iterator<Item = Row<'a>> {
    let mut frames = BTreeMap::<_, BTreeSet<_>>::new();
    for symbol in symbols.of_nodes(journal).into_iter().flatten() {
        if let Some(header) = &symbol.impl_header {
            frames.entry(header).or_default().insert(symbol.text.as_str());
        }
    }
    frames.into_iter().map(|(header, frames)| Row {
        call_stack: Vec::from_iter(frames).join(SEPARATOR).into(),
        ..Row::event(Status::Impl, header.clone())
    })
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
    let host = timeline_row(journal.timelines.iter().find(|it| it.kind == Kind::Host)?);
    let points = Vec::from_iter(samples.iter().map(|at| format!("{}/{}", at.micros, at.bytes)));
    let numbers = Numbers { most_bytes: Some(*peak), ..host.numbers };
    let package = &journal.process.package;
    Some(Row { numbers, package, ..Row::event(Status::Resident, points.join(" ")) })
}

fn flaws<'a>(journal: &Journal, symbols: &Symbols) -> impl Iterator<Item = Row<'a>> {
    journal.modules.iter().filter_map(|module| {
        let (name, is_program) = (file_name(&module.path), journal.program() == Some(module));
        let flaw = symbols.flaw(module)?;
        let status = match flaw {
            _ if is_program && flaw.is_grave() => Status::Incomplete,
            // Under `--preload`, any module may be the one that allocated.
            Flaw::Changed | Flaw::OwnAllocator if journal.root.is_some() => Status::Incomplete,
            _ if is_program || flaw == Flaw::Changed || journal.root.is_some() => Status::Warning,
            // Libraries are usually shipped so, and only `--preload` knows which are the project's.
            _ => return None,
        };
        Some(Row::event(status, format!("{name} {}", flaw.advice())))
    })
}
