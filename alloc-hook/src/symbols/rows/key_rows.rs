//! The rows of a journal's keys. Addresses with the same names and lines give one row.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::high_water::marks_of_groups;
use crate::Kind;
use crate::format::frame::{Frame, SEPARATOR};
use crate::format::function::canonical;
use crate::format::journal::{Counted, Journal, ScopeId, Subject};
use crate::format::row::{Numbers, OnFailure, REFUSED, Row, Status};
use crate::format::test_name::test_rank;
use crate::symbols::stack::{SMALL, is_bulky};
use crate::symbols::{NodeSymbols, Stack, Symbols};

const BELOW_MIN_SIZE: &str = "[below the smallest recorded size]";

pub fn of<'a>(journal: &'a Journal, symbols: &Symbols, nodes: &[NodeSymbols<'_>]) -> Vec<Row<'a>> {
    let scopes = Vec::from_iter(
        (1..=journal.scopes.len() as u32).map(|id| symbols.scope(journal, ScopeId(id))),
    );
    let of_scopes = |inner: ScopeId, outer: Option<ScopeId>| {
        Stack::of_frames([inner].into_iter().chain(outer).map(|id| &scopes[id.0 as usize - 1]))
    };
    let is_bulky = is_bulky(journal, nodes);
    let (mut rows, mut functions) = (Rows::new(journal), Functions::default());
    for (key, counted) in journal.keys.iter().enumerate() {
        if counted.requests.count == 0 && counted.holdings.is_some() {
            continue;
        }
        let mut stack = counted.key.subject.stack().map(|leaf| Stack::of(journal, nodes, leaf));
        if let Some(stack) =
            stack.as_mut().filter(|_| is_bulky && counted.requests.max_bytes < SMALL)
        {
            stack.abridge();
        }
        match counted.key.subject {
            Subject::Stack(_) => {
                stack
                    .iter()
                    .for_each(|it| functions.add(key, counted.key.kind, Status::Uncovered, it));
                rows.add(key, Status::Uncovered, stack.as_ref(), None);
            }
            Subject::Covered { scope, outer, .. } => {
                for stack in stack.iter().filter(|stack| stack.on_failure == OnFailure::Aborts) {
                    functions.add(key, counted.key.kind, Status::InScope, stack);
                }
                rows.add(key, Status::Covered, Some(&of_scopes(scope, None)), None);
                rows.add(key, Status::InScope, stack.as_ref(), Some(&of_scopes(scope, outer)));
            }
            Subject::Scope(id) => rows.add(key, Status::Covered, Some(&of_scopes(id, None)), None),
            Subject::Nested { inner, outer } => {
                rows.add(key, Status::Nested, Some(&of_scopes(inner, Some(outer))), None)
            }
            Subject::Entered(id) => {
                rows.add(key, Status::Entered, Some(&of_scopes(id, None)), None)
            }
            Subject::Skipped => rows.add(key, Status::Skipped, None, None),
        }
    }
    let mut all = rows.finish();
    all.extend(functions.into_rows());
    let loops = journal.loops.iter().map(|it| Row {
        call_stack: of_scopes(ScopeId(it.scope), None).text().into(),
        ..Row::event(if it.can_split { Status::Splits } else { Status::Retries }, "")
    });
    with_most(journal, all).into_iter().chain(loops).collect()
}

/// A row, and the places in the journal of the keys whose high-water mark it gives.
type Grouped<'a> = (Row<'a>, Vec<usize>);

fn with_most<'a>(journal: &Journal, rows: Vec<Grouped<'a>>) -> Vec<Row<'a>> {
    let high_water =
        marks_of_groups(journal, &Vec::from_iter(rows.iter().map(|(_, keys)| keys.as_slice())));
    let mut of_key = vec![None; journal.keys.len()];
    // `together` rows come last, and are left out if one of their stacks says as much.
    let finish = |((mut row, keys), high_water): (Grouped<'a>, Option<u64>)| {
        row.numbers.most_bytes = high_water;
        if row.status == Ok(Status::Together) {
            return keys.iter().all(|&key| of_key[key] < high_water).then_some(row);
        }
        if row.status != Ok(Status::Covered) {
            keys.iter().for_each(|&key| of_key[key] = high_water);
        }
        Some(row)
    };
    rows.into_iter().zip(high_water).filter_map(finish).collect()
}

/// The fields in which rows must agree to be one: the last two are the stack and the scope.
type Identity = (Kind, Status, u32, OnFailure, String, String);

struct Rows<'a> {
    journal: &'a Journal,
    /// With the order in which they were first seen.
    merged: HashMap<Identity, (usize, Grouped<'a>)>,
}

impl<'a> Rows<'a> {
    fn new(journal: &'a Journal) -> Self {
        Self { journal, merged: HashMap::default() }
    }

    fn add(
        &mut self,
        key: usize,
        status: Status,
        stack: Option<&Stack<'_>>,
        scope: Option<&Stack<'_>>,
    ) {
        let counted = &self.journal.keys[key];
        // A covered leak is listed once, under its scope.
        let may_leak = status != Status::InScope && !stack.is_some_and(|it| it.is_kept_by_glibc);
        if let Some(numbers) = leaked(counted).filter(|_| may_leak) {
            let text = stack.map_or_else(|| BELOW_MIN_SIZE.into(), Stack::text);
            let identity = (
                counted.key.kind,
                Status::Leaked,
                counted.key.label,
                OnFailure::Unknown,
                text,
                String::new(),
            );
            let (row, _) = self.row(identity, counted);
            row.numbers.add(numbers);
        }
        if counted.at_label_gap > 0 && status != Status::Covered {
            let text = stack.map_or_else(|| BELOW_MIN_SIZE.into(), Stack::text);
            let (kind, label) = (counted.key.kind, counted.key.label);
            let identity =
                (kind, Status::AtLabelGap, label, OnFailure::Unknown, text, String::new());
            let held =
                Numbers { count: 1, gap_bytes: Some(counted.at_label_gap), ..Numbers::default() };
            self.row(identity, counted).0.numbers.add(held);
        }
        let on_failure = stack.map_or(OnFailure::Unknown, |stack| stack.on_failure);
        let [text, scope] = [stack, scope].map(|stack| stack.map(Stack::text).unwrap_or_default());
        let (row, keys) = self
            .row((counted.key.kind, status, counted.key.label, on_failure, text, scope), counted);
        row.numbers.add(numbers(counted));
        if counted.refused {
            row.detail = REFUSED.into();
        }
        keys.push(key);
    }

    fn row(&mut self, identity: Identity, counted: &Counted) -> &mut Grouped<'a> {
        let (journal, order, (kind, status, label, on_failure, ..)) =
            (self.journal, self.merged.len(), &identity);
        let first = Row {
            kind: *kind,
            numbers: Numbers::default(),
            label: journal.name(*label),
            package: &journal.process.package,
            on_failure: *on_failure,
            ..Row::event(*status, "")
        };
        let (_, grouped) = self.merged.entry(identity).or_insert((order, (first, Vec::new())));
        let test = &mut grouped.0.test;
        *test = std::cmp::max_by_key(*test, journal.name(counted.test), |name| test_rank(name));
        grouped
    }

    fn finish(self) -> Vec<Grouped<'a>> {
        let mut merged = Vec::from_iter(self.merged);
        merged.sort_unstable_by_key(|(_, (order, _))| *order);
        let whole = |((.., stack, scope), (_, (row, keys))): (Identity, (usize, Grouped<'a>))| {
            (Row { call_stack: stack.into(), scope: scope.into(), ..row }, keys)
        };
        merged.into_iter().map(whole).collect()
    }
}

/// The keys of each function that could be a site, by the frames at which they pass through it.
#[derive(Default)]
struct Functions<'s>(HashMap<(Kind, Status, &'s str), Vec<usize>>);

impl<'s> Functions<'s> {
    fn add(&mut self, key: usize, kind: Kind, status: Status, stack: &Stack<'s>) {
        for frame in stack.innermost_of_each_package() {
            self.0.entry((kind, status, &frame.text)).or_default().push(key);
        }
    }

    fn into_rows<'a>(self) -> impl Iterator<Item = Grouped<'a>> {
        let mut functions = BTreeMap::<_, (BTreeSet<&str>, Vec<usize>)>::new();
        for ((kind, status, text), keys) in self.0 {
            let Frame { function, file, .. } = Frame::parse(text);
            let (frames, all) =
                functions.entry((kind, status, file, canonical(function))).or_default();
            frames.insert(text);
            all.extend(keys);
        }
        functions.into_iter().filter(|(_, (_, keys))| keys.len() > 1).map(
            |((kind, status, ..), (frames, keys))| {
                let call_stack = Vec::from_iter(frames).join(SEPARATOR).into();
                (Row { kind, call_stack, ..Row::event(Status::Together, status.name()) }, keys)
            },
        )
    }
}

fn numbers(Counted { requests, holdings, .. }: &Counted) -> Numbers {
    Numbers {
        // A key is made for a request, so it has had one even if the process was killed just then.
        count: requests.count.max(1),
        bytes: Some(requests.bytes),
        max_bytes: Some(requests.max_bytes),
        most_bytes: None,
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
