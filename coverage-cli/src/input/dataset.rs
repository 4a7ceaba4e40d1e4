//! Rows merged from any number of files, with each frame's text held once.

use std::io;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::function::canonical;
use retry_coverage::format::row::{
    self, Column, Numbers, OnFailure, REFUSED, Row, Status, is_test_name, test_rank,
};
use retry_coverage::format::text::visible;
use retry_coverage::format::{frame, limits, rerun};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

impl FrameId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Many rows have the same, and share it.
pub type Text = Arc<str>;

/// One merged row.
#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    /// `Err` holds a status from a later release.
    pub status: Result<Status, String>,
    /// Innermost first.
    pub stack: Box<[FrameId]>,
    pub label: Text,
    pub numbers: Numbers,
    pub test: Text,
    pub package: Text,
    pub command: Text,
    pub detail: Text,
    pub on_failure: OnFailure,
    /// For `in_scope`: the innermost scope, then the one around it.
    pub scope: Box<[FrameId]>,
    /// Whether it was recorded as uncovered, and passes through a function that `--scope` names.
    pub is_in_named_scope: bool,
}

impl Entry {
    /// The command that reaches it again. Release 1 recorded none, and there a thread's name is
    /// taken for a test's only if it is a path, or that of a function in `stack`.
    pub fn rerun(&self, frames: &[Box<str>]) -> Option<String> {
        let is_named = |id: &FrameId| {
            canonical(Frame::parse(&frames[id.index()]).function).rsplit("::").next()
                == Some(&self.test)
        };
        let is_test = || {
            is_test_name(&self.test)
                && (self.test.contains("::") || self.stack.iter().any(is_named))
        };
        match self.command.is_empty() {
            true => is_test().then(|| rerun::of_test(&self.test, &self.package, &[]))?,
            false => Some(self.command.to_string()),
        }
    }

    /// Its numbers, with the best lower bound for `most_bytes` where that was not recorded.
    pub fn figures(&self) -> Numbers {
        let Numbers { most_bytes, peak_bytes, gap_bytes, max_bytes, .. } = self.numbers;
        let granted = max_bytes.filter(|_| *self.detail != *REFUSED);
        let bound = [peak_bytes, gap_bytes, granted].into_iter().flatten().max();
        let most_bytes = most_bytes.or(bound.filter(|&bound| bound > 0));
        Numbers { most_bytes, ..self.numbers }
    }
}

/// Sorted throughout, so that the order of the input leaves no trace.
#[derive(Clone, Debug)]
pub struct Dataset {
    pub frames: Vec<Box<str>>,
    /// By `FrameId`: whether any row says that the frame is test code.
    pub is_test: Vec<bool>,
    pub entries: Vec<Entry>,
}

impl Dataset {
    pub fn sort(&mut self) {
        fn order(entry: &Entry) -> impl Ord {
            (
                &entry.status,
                entry.kind,
                &entry.stack,
                &entry.label,
                &entry.detail,
                &entry.scope,
                entry.on_failure,
            )
        }
        self.entries.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
    }

    pub fn with_status(&self, status: Status) -> impl Iterator<Item = &Entry> + Clone {
        let before = |is_before: fn(Status, Status) -> bool| {
            self.entries.partition_point(|entry| {
                entry.status.as_ref().is_ok_and(|&it| is_before(it, status))
            })
        };
        self.entries[before(|it, status| it < status)..before(|it, status| it <= status)].iter()
    }

    /// A stack as a row has it.
    pub fn text(&self, stack: &[FrameId]) -> String {
        Vec::from_iter(stack.iter().map(|id| &*self.frames[id.index()])).join(frame::SEPARATOR)
    }

    pub fn write_csv(&self, out: &mut impl io::Write) -> io::Result<()> {
        let needs_later = |entry: &Entry| {
            entry.numbers.most_bytes.is_some()
                || entry.on_failure != OnFailure::Unknown
                || !entry.scope.is_empty()
                || !entry.command.is_empty()
        };
        // Files of release 1 merge into a file of release 1.
        let mut columns = match self.entries.iter().any(needs_later) || self.is_test.contains(&true)
        {
            true => Column::ALL.to_vec(),
            false => Column::first_release(),
        };
        let has_commands = self.entries.iter().any(|entry| !entry.command.is_empty());
        columns.retain(|&column| column != Column::Command || has_commands);
        out.write_all(row::header(&columns).as_bytes())?;
        // `finished` goes last, so that a file cut between two rows does not pass for whole.
        let is_end = |entry: &&Entry| matches!(entry.status, Ok(Status::Finished | Status::Killed));
        let (ends, others): (Vec<_>, Vec<_>) = self.entries.iter().partition(is_end);
        let mut out = row::Writer::new(out, &columns);
        others.into_iter().chain(ends).try_for_each(|entry| {
            let row = Row {
                kind: entry.kind,
                call_stack: self.text(&entry.stack).into(),
                status: entry.status.as_ref().copied().map_err(String::as_str),
                numbers: entry.numbers,
                label: &entry.label,
                test: &entry.test,
                package: &entry.package,
                command: (*entry.command).into(),
                detail: (*entry.detail).into(),
                on_failure: entry.on_failure,
                scope: self.text(&entry.scope).into(),
                test_frames: row::test_frames(
                    entry.stack.iter().map(|id| self.is_test[id.index()]),
                ),
            };
            out.write(&row)
        })?;
        out.flush()
    }
}

#[derive(Default)]
struct Texts(IndexSet<Text, RandomState>);

impl Texts {
    /// Text is made harmless here, once, on its way in.
    fn id(&mut self, text: &str) -> u32 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(visible(text).into()).0)
            as u32
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: Kind,
    status: Result<Status, u32>,
    stack: u32,
    label: u32,
    note: Option<u32>,
    on_failure: OnFailure,
    scope: u32,
}

struct Merged {
    numbers: Numbers,
    /// These are places in the texts.
    test: u32,
    package: u32,
    command: u32,
    detail: u32,
}

/// Merges rows as they stream in. Its memory follows the distinct rows only.
#[derive(Default)]
pub struct Collector {
    frames: Texts,
    test_frames: HashSet<FrameId>,
    texts: Texts,
    stacks: IndexSet<Box<[FrameId]>, RandomState>,
    rows: IndexMap<Key, Merged, RandomState>,
    stack: Vec<FrameId>,
}

impl Collector {
    /// The place of a stack in `stacks`. Its frames are left in `stack`.
    fn add_stack(&mut self, text: &str) -> Result<u32> {
        self.stack.clear();
        // Spreadsheets and wikis turn spaces into ones that do not break.
        let is_odd_space = |c: char| matches!(c, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}');
        let plain = (!text.is_ascii()).then(|| text.replace(is_odd_space, " "));
        for text in frame::split(plain.as_deref().unwrap_or(text)) {
            ensure!(
                self.stack.len() < limits::FRAMES,
                "a stack has more than {} frames, which is the limit; shorten or remove that row",
                limits::FRAMES
            );
            self.stack.push(FrameId(self.frames.id(text.trim())));
        }
        let known = self.stacks.get_index_of(self.stack.as_slice());
        Ok(known.unwrap_or_else(|| self.stacks.insert_full(self.stack.as_slice().into()).0) as u32)
    }

    pub fn add(&mut self, row: &Row<'_>) -> Result<()> {
        let (scope, stack) = (self.add_stack(&row.scope)?, self.add_stack(&row.call_stack)?);
        for run in &row.test_frames {
            let frames =
                self.stack.iter().take(*run.end() as usize + 1).skip(*run.start() as usize);
            self.test_frames.extend(frames);
        }
        let key = Key {
            kind: row.kind,
            status: row.status.map_err(|name| self.texts.id(name)),
            stack,
            scope,
            on_failure: row.on_failure,
            label: self.texts.id(row.label),
            note: row.status.map_or(true, Status::is_note).then(|| self.texts.id(&row.detail)),
        };
        ensure!(
            self.rows.len() < limits::STACKS,
            "there are more than {} distinct stacks, which is the limit; record with RETRY_COVERAGE_MIN_SIZE, or report fewer files at once",
            limits::STACKS
        );
        let [none, test, package, command] =
            ["", row.test, row.package, &row.command].map(|it| self.texts.id(it));
        let merged = self.rows.entry(key).or_insert(Merged {
            numbers: Numbers::default(),
            test: none,
            package: none,
            command: none,
            detail: none,
        });
        let (text, detail) = (|id: u32| &*self.texts.0[id as usize], visible(&row.detail));
        // A timeline cannot be added to another, so that of the highest peak stays, with its package.
        let by_peak = matches!(row.status, Ok(Status::Timeline | Status::Resident));
        let newer = (row.numbers.peak_bytes.filter(|_| by_peak), &*detail);
        let order =
            newer.cmp(&(merged.numbers.peak_bytes.filter(|_| by_peak), text(merged.detail)));
        let rank = |test, package, command| {
            (command != none, test_rank(text(test)), text(package), text(command))
        };
        let test_order =
            rank(test, package, command).cmp(&rank(merged.test, merged.package, merged.command));
        if if by_peak { order.then(test_order) } else { test_order }.is_gt() {
            (merged.test, merged.package, merged.command) = (test, package, command);
        }
        if order.is_gt() {
            merged.detail = self.texts.id(&row.detail);
        }
        merged.numbers.merge(row.numbers);
        Ok(())
    }

    pub fn finish(self) -> Dataset {
        let mut frames: Vec<(Text, usize)> = self.frames.0.into_iter().zip(0..).collect();
        frames.sort_unstable();
        let mut renumbered = vec![FrameId(0); frames.len()];
        (0..).zip(&frames).for_each(|(new, (_, old))| renumbered[*old] = FrameId(new));
        let text = |id: u32| self.texts.0[id as usize].clone();
        let stack =
            |at: u32| self.stacks[at as usize].iter().map(|id| renumbered[id.index()]).collect();
        let entries: Vec<Entry> = (self.rows.into_iter())
            .map(|(key, Merged { numbers, test, package, command, detail })| Entry {
                kind: key.kind,
                status: key.status.map_err(|id| text(id).to_string()),
                stack: stack(key.stack),
                scope: stack(key.scope),
                on_failure: key.on_failure,
                label: text(key.label),
                numbers,
                test: text(test),
                package: text(package),
                command: text(command),
                detail: text(detail),
                is_in_named_scope: false,
            })
            .collect();
        let is_test = |old: usize| self.test_frames.contains(&FrameId(old as u32));
        let (frames, is_test) =
            frames.into_iter().map(|(text, old)| (Box::from(&*text), is_test(old))).unzip();
        let mut data = Dataset { frames, is_test, entries };
        data.sort();
        data
    }
}
