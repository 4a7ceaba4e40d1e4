//! The requests that were made from one stack under one label.

use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::function::canonical;
use retry_coverage::format::rerun;
use retry_coverage::format::row::{Numbers, OnFailure};
use retry_coverage::format::test_name::{is_test_name, test_rank};

use super::compact::{PackedNumbers, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

impl FrameId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a site is listed as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// A function that opens scopes.
    Covered,
    Uncovered,
    Leaked,
    /// Inside a scope, and not known to abort.
    InScope,
    AbortsInScope,
    /// The part of `InScope` that is not known to return or throw either.
    UnknownInScope,
}

impl Class {
    pub const ALL: [Self; 6] = [
        Self::Covered,
        Self::Uncovered,
        Self::Leaked,
        Self::InScope,
        Self::AbortsInScope,
        Self::UnknownInScope,
    ];

    /// Its `status` in a report and in a baseline.
    pub fn name(self) -> &'static str {
        match self {
            Self::Covered => "covered",
            Self::Uncovered => "uncovered",
            Self::Leaked => "leaked",
            Self::InScope => "in_scope",
            Self::AbortsInScope => "aborts_in_scope",
            Self::UnknownInScope => "unknown_in_scope",
        }
    }
}

/// Whose code asked for the memory. What is unknown is gated and ranked as the product's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    Product,
    Test,
    Unknown,
}

/// One way to reach a stack again.
#[derive(Clone, Debug)]
pub struct Witness {
    /// A test, or else a thread.
    pub test: Text,
    pub package: Text,
    /// Empty if none was recorded.
    pub command: Text,
}

impl Witness {
    /// The greater is of more use.
    pub fn rank(&self) -> impl Ord {
        (!self.command.is_empty(), test_rank(&self.test), &self.package, &self.command)
    }
}

#[derive(Clone, Debug)]
pub struct Stack {
    pub kind: Kind,
    /// Innermost first.
    pub frames: Box<[FrameId]>,
    /// The innermost scope around its requests, then the one around that.
    pub scope: Box<[FrameId]>,
    pub label: Text,
    pub packed: PackedNumbers,
    pub witness: Witness,
    /// What the code that called std or libc sees of a failure.
    pub on_failure: OnFailure,
    /// Whether the allocator returned null for it.
    pub was_refused: bool,
    /// Whether nothing could tell if it is test code's or the product's.
    pub is_blame_unknown: bool,
    /// Whether it was recorded as uncovered, and passes through a function that `--scope` names.
    pub is_in_named_scope: bool,
    /// For a reader of journals, the number that it gave the key.
    pub key: Option<KeyNumber>,
}

impl Stack {
    /// Its numbers as they were recorded.
    #[inline]
    pub fn numbers(&self) -> Numbers {
        self.packed.into()
    }

    /// Its numbers, with the best lower bound for `most_bytes` where that was not recorded.
    #[inline]
    pub fn figures(&self) -> Numbers {
        let numbers @ Numbers { most_bytes, peak_bytes, gap_bytes, max_bytes, .. } = self.numbers();
        let granted = max_bytes.filter(|_| !self.was_refused);
        let bound = peak_bytes.max(gap_bytes).max(granted);
        let most_bytes = most_bytes.or(bound.filter(|&bound| bound > 0));
        Numbers { most_bytes, ..numbers }
    }

    /// The command that reaches it again. Release 1 recorded none, and there a thread's name is
    /// taken for a test's only if it is a path, or that of a function in the stack.
    pub fn rerun(&self, frames: &[Box<str>]) -> Option<String> {
        let Witness { test, package, command } = &self.witness;
        let is_named = |id: &FrameId| {
            canonical(Frame::parse(&frames[id.index()]).function).rsplit("::").next() == Some(test)
        };
        let is_test =
            || is_test_name(test) && (test.contains("::") || self.frames.iter().any(is_named));
        match command.is_empty() {
            true => is_test().then(|| rerun::of_test(test, package, &[]))?,
            false => Some(command.to_string()),
        }
    }
}

/// A place in a list of journals' keys, which whoever read the journals keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyNumber(std::num::NonZeroU32);

impl KeyNumber {
    pub fn at(index: usize) -> Self {
        Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}
