//! A site: the stacks whose innermost own frame is in one function.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::row::{Numbers, OnFailure};
use retry_coverage::format::test_name::{is_test_name, test_rank};

use crate::model::{Blame, Class, FrameId, Stack, Witness};
use crate::settings::Sort;
use crate::site_name::place;
use crate::verdicts::Verdict;

const RANKED: usize = 256;

/// A stack, and the place of the site's frame in it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub stack: &'a Stack,
    pub depth: usize,
    /// The frame at that depth, which spares most passes a visit to the stack's memory.
    pub frame: FrameId,
    pub blame: Blame,
    /// What the site's own line sees of a failure.
    pub on_failure: OnFailure,
    /// What `inject` saw a failure at that line do.
    pub verdict: Option<Verdict>,
}

impl Member<'_> {
    pub fn in_test(&self) -> bool {
        self.blame == Blame::Test
    }
}

pub struct Line<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub numbers: Numbers,
    /// The worst of its stacks'.
    pub on_failure: OnFailure,
}

/// A function that a wrapper allocates for.
#[derive(Clone)]
pub struct Caller {
    /// Its line is the one that asked for the most.
    pub frame: FrameId,
    pub numbers: Numbers,
    /// Whether it may have held more than `most_bytes`.
    pub is_bound: bool,
}

pub struct Site<'a> {
    pub kind: Kind,
    /// `Covered` is for a function that opens scopes. One that allocates inside them is
    /// `AbortsInScope` for its requests that abort, and `InScope` for the others.
    pub status: Class,
    pub function: String,
    /// From [`site_name::id`](crate::site_name::id).
    pub id: String,
    pub numbers: Numbers,
    /// Whether all of its stacks are test code.
    pub in_test: bool,
    /// The worst of its lines'.
    pub on_failure: OnFailure,
    /// Worst first, and never empty.
    pub lines: Vec<Line<'a>>,
    /// Never empty. The first [`RANKED`] are the worst, in order. The rest are as they lie in memory,
    /// where millions are several times quicker to go through.
    pub members: Vec<Member<'a>>,
    /// Whether some stack's high-water mark was not recorded.
    lacks_high_water: bool,
    /// [`callers::main`](super::callers::main), which several views show.
    pub(super) callers: OnceLock<Vec<Caller>>,
}

impl<'a> Site<'a> {
    pub(super) fn new(
        status: Class,
        function: String,
        id: String,
        mut members: Vec<Member<'a>>,
        frames: &[Frame<'a>],
        sort: Sort,
    ) -> Self {
        put_worst_first(&mut members, RANKED, sort);
        let (mut numbers, mut lines) = (Numbers::default(), BTreeMap::new());
        for member @ &Member { stack, on_failure, .. } in &members {
            let Frame { file, line, .. } = frames[member.frame.index()];
            let first = Line { file, line, numbers: Numbers::default(), on_failure };
            let line = lines.entry((file, line)).or_insert(first);
            line.numbers.add(stack.figures());
            line.on_failure = line.on_failure.max(on_failure);
            numbers.add(stack.figures());
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.sort_by_key(|line| Reverse(sort.rank(&line.numbers)));
        Self {
            kind: members[0].stack.kind,
            status,
            function,
            id,
            numbers,
            in_test: members.iter().all(Member::in_test),
            on_failure: lines.iter().map(|line| line.on_failure).fold(OnFailure::Returns, Ord::max),
            lacks_high_water: members.iter().any(|it| it.stack.numbers().most_bytes.is_none()),
            callers: OnceLock::new(),
            lines,
            members,
        }
    }

    /// Whether `most_bytes` was worked out from other figures, or from a process that was killed.
    pub fn high_water_is_bound(&self) -> bool {
        self.numbers.lower_bound || self.lacks_high_water
    }

    /// The width of each of its stacks in a flamegraph. They add up to the site's own weight, which
    /// is less than the sum of theirs unless they all held their memory at once.
    pub fn widths(&self, sort: Sort) -> Vec<u64> {
        let stacks = self.members.iter().map(|member| member.stack.figures());
        sort.divide(sort.weight(&self.numbers).unwrap_or(0), stacks)
    }

    /// The worst that `inject` saw a failure here do. It is good only if that is so of every line.
    pub fn verdict(&self) -> Option<Verdict> {
        let verdicts = self.members.iter().map(|member| member.verdict);
        verdicts
            .clone()
            .flatten()
            .min()
            .filter(|it| it.is_bad() || verdicts.clone().all(|it| it.is_some()))
    }

    pub fn is_proven_fatal(&self) -> bool {
        self.verdict().is_some_and(Verdict::is_fatal)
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
        let labels = self.members.iter().map(|member| &*member.stack.label);
        labels.filter(|label| !label.is_empty()).collect()
    }

    /// The stack whose witness is of the most use: the worst that a test reached.
    pub fn example(&self) -> &'a Stack {
        let stacks = self.members.iter().map(|member| member.stack);
        let first =
            |is_wanted: fn(&Witness) -> bool| stacks.clone().find(|it| is_wanted(&it.witness));
        first(|it| !it.command.is_empty() && is_test_name(&it.test))
            .or_else(|| first(|it| !it.command.is_empty()))
            .or_else(|| first(|it| is_test_name(&it.test)))
            .or_else(|| stacks.clone().max_by_key(|it| test_rank(&it.witness.test)))
            .unwrap_or(self.members[0].stack)
    }

    /// Unknown unless some of its stacks are known to be the product's, or all to be a test's.
    pub fn blame(&self) -> Blame {
        match self.members.iter().any(|member| member.blame == Blame::Product) {
            true => Blame::Product,
            false if self.in_test => Blame::Test,
            false => Blame::Unknown,
        }
    }

    /// Whether the allocator returned null here.
    pub fn was_refused(&self) -> bool {
        self.members.iter().any(|member| member.stack.was_refused)
    }
}

/// Those that are not among the `count` worst keep their order.
pub fn put_worst_first(members: &mut Vec<Member<'_>>, count: usize, sort: Sort) {
    let mut ranks = Vec::from_iter(
        members.iter().zip(0..).map(|(it, at)| (Reverse(sort.rank(&it.stack.figures())), at)),
    );
    if count < ranks.len() {
        ranks.select_nth_unstable(count);
        ranks.truncate(count);
    }
    ranks.sort_unstable();
    let mut rest = Vec::from_iter(members.iter().copied().map(Some));
    members.clear();
    members.extend(ranks.into_iter().filter_map(|(_, at): (_, usize)| rest[at].take()));
    members.extend(rest.into_iter().flatten());
}
