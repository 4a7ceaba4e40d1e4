//! The rows of what a memory limit refused, and of who held the memory then.

use std::collections::BTreeMap;

use crate::format::journal::{Journal, NodeId, Refusal};
use crate::format::row::{Numbers, OnFailure, Row, Status};
use crate::symbols::{Stack, Symbols};

/// `process` tells this process's rows from those of others.
pub fn rows<'a>(journal: &'a Journal, symbols: &Symbols, process: &str) -> Vec<Row<'a>> {
    if journal.refusals.is_empty() {
        return Vec::new();
    }
    let nodes = symbols.of_nodes(journal);
    let counted = |key: u32| &journal.keys[key as usize - 1];
    let stack = |key: u32| {
        Stack::of(journal, &nodes, counted(key).key.subject.stack().unwrap_or(NodeId(0)))
    };
    let row = |status: Status, key: u32, numbers: Numbers| {
        let (counted, stack) = (counted(key), stack(key));
        Row {
            kind: counted.key.kind,
            call_stack: stack.text().into(),
            numbers: Numbers { lower_bound: !journal.finished, ..numbers },
            label: journal.name(counted.key.label),
            test: journal.name(counted.test),
            package: &journal.process.package,
            on_failure: stack.on_failure,
            scope: counted
                .key
                .subject
                .scope()
                .map(|id| symbols.scope(journal, id).text)
                .unwrap_or_default()
                .into(),
            ..Row::event(status, if status.is_note() { process.to_owned() } else { String::new() })
        }
    };

    // A process that is dying goes on to print a backtrace, and its other threads go on too.
    let all = &journal.refusals;
    let is_program = |it: &Refusal| !stack(it.key).is_report();
    let aborting = all.iter().position(|it| {
        !journal.finished && is_program(it) && stack(it.key).on_failure == OnFailure::Aborts
    });
    let last = aborting.or_else(|| all.iter().rposition(is_program)).unwrap_or(all.len() - 1);
    let Refusal { key, size, live, limit, .. } = all[last];
    let (bytes, peak_bytes, reserved_bytes) = (Some(size), Some(live), Some(limit));
    let numbers = Numbers {
        count: 1,
        bytes,
        max_bytes: bytes,
        peak_bytes,
        reserved_bytes,
        ..Numbers::default()
    };
    let mut rows = vec![row(Status::LastRefusal, key, numbers)];

    let changes = all[..=last].iter().flat_map(|it| &it.changes);
    let holders = BTreeMap::from_iter(changes.map(|holder| (holder.key, holder.bytes)));
    let is_held = |&(holder, bytes): &(u32, u64)| {
        bytes > 0 && counted(holder).key.kind == counted(key).key.kind
    };
    rows.extend(holders.into_iter().filter(is_held).map(|(key, bytes)| {
        row(Status::HeldThen, key, Numbers { count: 1, bytes: Some(bytes), ..Numbers::default() })
    }));

    let mut survived = BTreeMap::<u32, Numbers>::new();
    for refusal in if journal.finished { all } else { &all[..last] } {
        let numbers = survived.entry(refusal.key).or_default();
        numbers.count =
            if journal.finished { counted(refusal.key).over_limit } else { refusal.count };
        numbers.max_bytes = numbers.max_bytes.max(Some(refusal.size));
    }
    rows.extend(survived.into_iter().map(|(key, numbers)| row(Status::Survived, key, numbers)));
    rows
}
