//! A site: the rows whose innermost own frame is in one function.

use std::collections::{BTreeMap, BTreeSet};

use retry_coverage::Kind;
use retry_coverage::data::frame::Frame;
use retry_coverage::data::journal_rows::REFUSED;
use retry_coverage::data::row::{Numbers, Status, is_test_name, test_rank};

use super::Sort;
use crate::dataset::Entry;

/// A row, and the place of the site's frame in its stack.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub entry: &'a Entry,
    pub depth: usize,
}

pub struct Line<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub numbers: Numbers,
}

pub struct Site<'a> {
    pub kind: Kind,
    /// `Uncovered`, `Leaked`, or `Covered` for a function that opens scopes.
    pub status: Status,
    pub function: String,
    /// The function, and its file too if the name has no module. With `kind`, the site's identity.
    pub id: String,
    pub numbers: Numbers,
    /// Worst first, and never empty.
    pub lines: Vec<Line<'a>>,
    /// Worst first, and never empty.
    pub members: Vec<Member<'a>>,
}

pub fn is_bare(function: &str) -> bool {
    !function.contains("::") && !function.contains('.')
}

pub fn id(function: &str, file: Option<&str>) -> String {
    file.filter(|_| is_bare(function))
        .map_or_else(|| function.to_owned(), |file| format!("{function} ({file})"))
}

/// `file:line`, or as much of it as is known.
pub fn place(file: Option<&str>, line: Option<u32>) -> String {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    file.map(|file| format!("{file}{line}")).unwrap_or_default()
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
        members.sort_by_key(|member| std::cmp::Reverse(sort.rank(&member.entry.numbers)));
        let (mut numbers, mut lines) = (Numbers::default(), BTreeMap::<_, Numbers>::new());
        for Member { entry, depth } in &members {
            let frame = frames[entry.stack[*depth].index()];
            lines.entry((frame.file, frame.line)).or_default().add(entry.numbers);
            numbers.add(entry.numbers);
        }
        let mut lines: Vec<_> =
            lines.into_iter().map(|((file, line), numbers)| Line { file, line, numbers }).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(sort.rank(&line.numbers)));
        Self { kind: members[0].entry.kind, status, function, id, numbers, lines, members }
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
            .map(|member| member.entry.label.as_str())
            .filter(|label| !label.is_empty())
            .collect()
    }

    /// The row whose `test` is the most use: the worst that a test reached.
    pub fn witness(&self) -> &'a Entry {
        let entries = self.members.iter().map(|member| member.entry);
        let any = entries.clone().max_by_key(|entry| test_rank(&entry.test));
        entries
            .clone()
            .find(|entry| is_test_name(&entry.test))
            .or(any)
            .unwrap_or(self.members[0].entry)
    }

    /// Whether the allocator returned null here.
    pub fn was_refused(&self) -> bool {
        self.members.iter().any(|member| member.entry.detail == REFUSED)
    }
}
