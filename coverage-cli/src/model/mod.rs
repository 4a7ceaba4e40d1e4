//! A recorded run, as types. Everything above this layer works on these, and never on rows.

mod compact;
mod facts;
mod stack;

use std::collections::BTreeSet;

use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;

pub use compact::{PackedNumbers, Text};
pub use facts::*;
pub use stack::{Blame, Class, FrameId, KeyNumber, Stack, Witness};

/// Sorted throughout, so that the order of the input leaves no trace.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// By `FrameId`: each frame's text, and whether it is known to be test code.
    pub frames: Vec<Box<str>>,
    pub is_test: Vec<bool>,
    pub processes: Processes,
    /// Why data is missing.
    pub losses: Vec<Note>,
    pub warnings: Vec<Note>,
    /// The folders of projects whose source was not there to judge their stacks by.
    pub unjudged: BTreeSet<Text>,
    pub sources: Vec<Source>,
    /// The commit that was checked out, from which `sources` may differ.
    pub commit: Option<Text>,
    pub impls: Vec<Impl>,

    /// The requests outside every scope.
    pub uncovered: Vec<Stack>,
    /// The requests inside one.
    pub in_scope: Vec<Stack>,
    /// Those again, added up by their innermost scope, which is each one's only frame.
    pub covered: Vec<Stack>,
    pub leaked: Vec<Stack>,
    /// Uncovered requests that were too small to be given frames.
    pub skipped: Vec<Stack>,
    /// How often one scope was opened inside another. The frames are the inner scope and the outer.
    pub nested: Vec<Stack>,
    /// Each one's `gap_bytes` are what it held at the largest gap of its label.
    pub at_label_gaps: Vec<Stack>,
    pub groups: Vec<Group>,

    pub scopes: Vec<ScopeFact>,
    pub usages: Vec<Usage>,
    pub timelines: Vec<Timeline>,
    pub residency: Vec<Residency>,
    pub last_refusals: Vec<LastRefusal>,
    /// The requests that a limit refused in processes which lived on.
    pub survived: Vec<Stack>,
}

impl Run {
    pub fn parsed_frames(&self) -> Vec<Frame<'_>> {
        self.frames.iter().map(|text| Frame::parse(text)).collect()
    }

    pub fn frame_text(&self, id: FrameId) -> &str {
        &self.frames[id.index()]
    }

    /// Every stack at which something was allocated or refused.
    pub fn stacks(&self) -> impl Iterator<Item = &Stack> + Clone {
        let refusals =
            self.last_refusals.iter().flat_map(|it| it.holders.iter().chain([&it.request]));
        [
            &self.uncovered,
            &self.in_scope,
            &self.covered,
            &self.leaked,
            &self.skipped,
            &self.survived,
        ]
        .into_iter()
        .flatten()
        .chain(refusals)
    }

    /// Whose the request is, if the site is the frame at `depth`.
    pub fn blame(&self, stack: &Stack, depth: usize) -> Blame {
        match stack.frames[..=depth].iter().any(|id| self.is_test[id.index()]) {
            _ if stack.is_blame_unknown => Blame::Unknown,
            true => Blame::Test,
            false => Blame::Product,
        }
    }

    pub fn has_scopes(&self) -> bool {
        !(self.covered.is_empty()
            && self.in_scope.is_empty()
            && self.scopes.is_empty()
            && self.nested.is_empty())
    }

    /// Whether the engine reported any reservation, without which a gap says nothing.
    pub fn has_reservations(&self) -> bool {
        self.usages.iter().any(|usage| usage.reserved_bytes > Some(0))
    }

    /// Whether the peaks of processes and labels are only lower bounds.
    pub fn has_killed_process(&self) -> bool {
        !self.processes.killed.is_empty()
    }

    /// That of the whole process.
    pub fn usage(&self, kind: Kind) -> Option<&Usage> {
        let first = self.usages.get(self.usages.partition_point(|usage| usage.kind < kind))?;
        (first.kind == kind && first.label.is_empty()).then_some(first)
    }
}
