//! A site: the rows whose innermost own frame is in one function.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::row::{Numbers, OnFailure, REFUSED, Status, is_test_name, test_rank};

use crate::input::dataset::{Entry, FrameId};
use crate::settings::Sort;
use crate::site_name::place;

/// A row, and the place of the site's frame in its stack.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub entry: &'a Entry,
    pub depth: usize,
    pub in_test: bool,
    /// What the site's own line sees of a failure.
    pub on_failure: OnFailure,
}

impl Member<'_> {
    pub fn frame(&self) -> FrameId {
        self.entry.stack[self.depth]
    }
}

pub struct Line<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub numbers: Numbers,
    /// The worst of its rows'.
    pub on_failure: OnFailure,
}

pub struct Site<'a> {
    pub kind: Kind,
    /// `Covered` is for a function that opens scopes. One that allocates inside them is
    /// `AbortsInScope` for its requests that abort, and `InScope` for the others.
    pub status: Status,
    pub function: String,
    /// From [`site_name::id`](crate::site_name::id).
    pub id: String,
    pub numbers: Numbers,
    /// Whether all of its rows are test code.
    pub in_test: bool,
    /// The worst of its lines'.
    pub on_failure: OnFailure,
    /// Worst first, and never empty.
    pub lines: Vec<Line<'a>>,
    /// Worst first, and never empty.
    pub members: Vec<Member<'a>>,
}

impl<'a> Site<'a> {
    pub(super) fn new(
        status: Status,
        function: String,
        id: String,
        mut members: Vec<Member<'a>>,
        frames: &[Frame<'a>],
        sort: Sort,
    ) -> Self {
        members.sort_by_cached_key(|member| Reverse(sort.rank(&member.entry.figures())));
        let (mut numbers, mut lines) = (Numbers::default(), BTreeMap::new());
        for member @ &Member { entry, on_failure, .. } in &members {
            let Frame { file, line, .. } = frames[member.frame().index()];
            let first = Line { file, line, numbers: Numbers::default(), on_failure };
            let line = lines.entry((file, line)).or_insert(first);
            line.numbers.add(entry.figures());
            line.on_failure = line.on_failure.max(on_failure);
            numbers.add(entry.figures());
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.sort_by_key(|line| Reverse(sort.rank(&line.numbers)));
        Self {
            kind: members[0].entry.kind,
            status,
            function,
            id,
            numbers,
            in_test: members.iter().all(|member| member.in_test),
            on_failure: lines.iter().map(|line| line.on_failure).fold(OnFailure::Returns, Ord::max),
            lines,
            members,
        }
    }

    /// Whether `most_bytes` was worked out from other figures, or from a process that was killed.
    pub fn most_is_bound(&self) -> bool {
        self.numbers.lower_bound
            || self.members.iter().any(|it| it.entry.numbers().most_bytes.is_none())
    }

    /// The width of each of its stacks in a flamegraph. They add up to the site's own weight, which
    /// is less than the sum of theirs unless they all held their memory at once.
    pub fn widths(&self, sort: Sort) -> Vec<u64> {
        let stacks = self.members.iter().map(|member| member.entry.figures());
        sort.divide(sort.weight(&self.numbers).unwrap_or(0), stacks)
    }

    /// The worst line that fails as the site does.
    pub fn failing_line(&self) -> &Line<'a> {
        self.lines.iter().find(|line| line.on_failure == self.on_failure).unwrap_or(&self.lines[0])
    }

    pub fn file(&self) -> Option<&'a str> {
        self.lines[0].file
    }

    pub fn line(&self) -> Option<u32> {
        self.lines[0].line
    }

    pub fn place(&self) -> String {
        place(self.file(), self.line())
    }

    pub fn labels(&self) -> BTreeSet<&'a str> {
        self.members
            .iter()
            .map(|member| &*member.entry.label)
            .filter(|label| !label.is_empty())
            .collect()
    }

    /// The row whose `test` is the most use: the worst that a test reached.
    pub fn witness(&self) -> &'a Entry {
        let entries = self.members.iter().map(|member| member.entry);
        (entries.clone().find(|entry| !entry.command.is_empty() && is_test_name(&entry.test)))
            .or_else(|| entries.clone().find(|entry| !entry.command.is_empty()))
            .or_else(|| entries.clone().find(|entry| is_test_name(&entry.test)))
            .or_else(|| entries.max_by_key(|entry| test_rank(&entry.test)))
            .unwrap_or(self.members[0].entry)
    }

    /// Whether the allocator returned null here.
    pub fn was_refused(&self) -> bool {
        self.members.iter().any(|member| *member.entry.detail == *REFUSED)
    }
}
