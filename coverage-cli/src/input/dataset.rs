//! Rows merged from any number of files, with each frame's text held once.

use std::io;

use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::function::canonical;
use retry_coverage::format::row::{
    self, Column, Numbers, OnFailure, REFUSED, Row, Status, is_test_name,
};
use retry_coverage::format::{frame, rerun};

use super::compact::{PackedNumbers, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

impl FrameId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One merged row.
#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    /// `Err` holds a status from a later release.
    pub status: Result<Status, Text>,
    /// Innermost first.
    pub stack: Box<[FrameId]>,
    pub label: Text,
    pub packed: PackedNumbers,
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
    /// Its numbers as they were recorded.
    pub fn numbers(&self) -> Numbers {
        self.packed.into()
    }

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
        let numbers @ Numbers { most_bytes, peak_bytes, gap_bytes, max_bytes, .. } = self.numbers();
        let granted = max_bytes.filter(|_| *self.detail != *REFUSED);
        let bound = [peak_bytes, gap_bytes, granted].into_iter().flatten().max();
        let most_bytes = most_bytes.or(bound.filter(|&bound| bound > 0));
        Numbers { most_bytes, ..numbers }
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
        // Most of the order is settled by a short key, without a visit to every stack's memory.
        let start = |entry: &Entry| {
            let status = entry.status.as_ref().map_or(u8::MAX, |&known| known as u8);
            let frame = |depth| entry.stack.get(depth).map_or(0, |id: &FrameId| id.0 + 1);
            (status, entry.status.is_ok().then(|| (entry.kind, [0, 1].map(frame))))
        };
        self.entries.sort_by_cached_key(start);
        for alike in self.entries.chunk_by_mut(|a, b| start(a) == start(b)) {
            alike.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        }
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
            entry.numbers().most_bytes.is_some()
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
                status: entry.status.as_ref().copied().map_err(|name| &**name),
                numbers: entry.numbers(),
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
