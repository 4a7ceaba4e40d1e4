//! Turning one process's journal into rows.

use std::path::Path;

use foldhash::HashMap;

use super::frame::{Frame, SEPARATOR};
use super::journal::{Counted, Journal, Scope, ScopeId, Subject, Timeline};
use super::row::{Numbers, Row, Status, test_rank};
use super::stack_text::{SMALL, abridged, frames, is_bulky, join, stack_text};
use super::symbols::{Flaw, Symbols};

/// The `detail` of a row for which the allocator returned null.
pub const REFUSED: &str = "refused";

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
    for held in &journal.held {
        let function = format!("consumer::{}", held.site.step);
        let bytes = Some(held.bytes);
        rows.push(Row {
            kind: held.kind,
            call_stack: place(journal, symbols, &function, &held.site).into(),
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
    rows.extend(counted_rows(journal, symbols));
    rows.push(if journal.finished {
        Row::event(Status::Finished, "")
    } else {
        Row::event(
            Status::Killed,
            journal.modules.first().map_or("", |program| file_name(&program.path)),
        )
    });
    rows
}

fn place(journal: &Journal, symbols: &Symbols, function: &str, at: &Scope) -> String {
    Frame { function, file: Some(&symbols.source_path(journal, &at.file)), line: Some(at.line) }
        .to_text()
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

fn flaws<'a>(journal: &Journal, symbols: &Symbols) -> impl Iterator<Item = Row<'a>> {
    journal.modules.iter().enumerate().filter_map(|(index, module)| {
        let (name, is_program) = (file_name(&module.path), index == 0);
        let flaw = symbols.flaw(module)?;
        let status = match flaw {
            _ if is_program && flaw.loses_names() => Status::Incomplete,
            _ if is_program || flaw == Flaw::Changed => Status::Warning,
            // Libraries are usually shipped so.
            _ => return None,
        };
        Some(Row::event(status, format!("{name} {}", flaw.advice())))
    })
}

/// One row per kind, status, stack and label: addresses with the same names and lines are one.
fn counted_rows<'a>(journal: &'a Journal, symbols: &Symbols) -> impl Iterator<Item = Row<'a>> {
    let nodes = symbols.of_nodes(journal);
    let scopes: Vec<String> = (journal.scopes.iter())
        .map(|scope| place(journal, symbols, scope.step.trim_end_matches("::{{closure}}"), scope))
        .collect();
    let scope = |id: ScopeId| scopes[id.0 as usize - 1].as_str();

    let is_bulky = is_bulky(journal, &nodes);
    let mut merged = HashMap::<_, (usize, Numbers, &str, bool)>::default();
    for counted @ Counted { key, .. } in journal
        .keys
        .iter()
        .filter(|counted| counted.requests.count > 0 || counted.holdings.is_none())
    {
        let (status, stack) = match key.subject {
            Subject::Stack(leaf) if is_bulky && counted.requests.max_bytes < SMALL => {
                (Status::Uncovered, join(&abridged(frames(journal, &nodes, leaf))))
            }
            Subject::Stack(leaf) => (Status::Uncovered, stack_text(journal, &nodes, leaf)),
            Subject::Scope(id) => (Status::Covered, scope(id).to_owned()),
            Subject::Nested { inner, outer } => {
                (Status::Nested, [scope(inner), scope(outer)].join(SEPARATOR))
            }
            Subject::Skipped => (Status::Skipped, String::new()),
        };
        let leak_site = || {
            if stack.is_empty() {
                "[below the smallest recorded size]".into()
            } else {
                stack.clone()
            }
        };
        let leaked = leaked(counted).map(|numbers| (Status::Leaked, leak_site(), numbers));
        for (status, stack, numbers) in
            leaked.into_iter().chain([(status, stack, numbers(counted))])
        {
            let first_seen = (merged.len(), Numbers::default(), "", false);
            let (_, total, test, refused) = merged
                .entry((key.kind, status, stack, journal.name(key.label)))
                .or_insert(first_seen);
            total.add(numbers);
            *test = std::cmp::max_by_key(*test, journal.name(counted.test), |name| test_rank(name));
            *refused |= counted.refused && status != Status::Leaked;
        }
    }
    let mut merged = Vec::from_iter(merged);
    merged.sort_unstable_by_key(|(_, (order, ..))| *order);
    merged.into_iter().map(|((kind, status, stack, label), (_, numbers, test, refused))| Row {
        kind,
        call_stack: stack.into(),
        numbers,
        label,
        test,
        package: &journal.process.package,
        ..Row::event(status, if refused { REFUSED } else { "" })
    })
}

fn numbers(Counted { requests, holdings, .. }: &Counted) -> Numbers {
    Numbers {
        // A key is made for a request, so it has had one even if the process was killed just then.
        count: requests.count.max(1),
        bytes: Some(requests.bytes),
        max_bytes: Some(requests.max_bytes),
        peak_bytes: holdings.map(|held| held.at_peak),
        gap_bytes: holdings.map(|held| held.at_gap),
        reserved_bytes: None,
        lower_bound: holdings.is_none(),
    }
}

fn leaked(Counted { key, holdings, requests, .. }: &Counted) -> Option<Numbers> {
    let held = holdings.filter(|held| key.label != 0 && held.at_exit > 0)?;
    let max_bytes = Some(requests.max_bytes.min(held.at_exit));
    Some(Numbers {
        peak_bytes: Some(held.at_exit),
        count: held.blocks_at_exit,
        bytes: Some(held.at_exit),
        max_bytes,
        ..Numbers::default()
    })
}
