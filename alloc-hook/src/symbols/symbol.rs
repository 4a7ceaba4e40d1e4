//! One function at an address.

use super::call::Call;
use super::elf::Exceptions;
use super::role::Role;
use crate::format::frame::{Frame, dependency};
use crate::format::{engines, runtimes};

const REPORTERS: [&str; 4] = [
    "std::panicking::default_hook",
    "std::alloc::default_alloc_error_hook",
    "std::sys::backtrace::BacktraceLock",
    "std::backtrace::",
];

/// Inlining puts several at one address.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// As it stands in a stack.
    pub text: String,
    pub role: Role,
    pub starts_job: bool,
    /// The dependency that its file is in.
    pub(super) package: Option<String>,
    pub(super) has_file: bool,
    /// Whether it is in the allocation layer of a well-known engine.
    pub(super) allocates_for_caller: bool,
    /// Whether it is Rust with no line here, so that a call of std may have been inlined into it unseen.
    pub(super) may_hide_std: bool,
    /// Whether it is std printing a panic, an allocation failure or a backtrace.
    pub(super) is_reporter: bool,
    pub(super) exceptions: Exceptions,
    pub(super) call: Call,
}

impl Symbol {
    pub(super) fn new(frame: Frame<'_>, role: Role) -> Self {
        Self {
            text: frame.to_text(),
            role,
            starts_job: runtimes::starts_job(frame.function),
            package: frame.file.and_then(dependency).map(str::to_owned),
            has_file: frame.file.is_some(),
            allocates_for_caller: engines::allocates_for_caller(frame),
            may_hide_std: frame.file.is_none(),
            is_reporter: role == Role::Toolchain
                && REPORTERS
                    .iter()
                    .any(|it| frame.function.trim_start_matches('<').starts_with(it)),
            exceptions: Exceptions::Unknown,
            call: match role {
                Role::Toolchain | Role::CRuntime => Call::of(frame.function),
                _ => Call::Other,
            },
        }
    }

    pub(super) fn without_place(function: &str) -> Self {
        Self::new(Frame { function, file: None, line: None }, Role::Program)
    }

    /// Whether it is the function of libtest's that calls a test. Others of them also run on the
    /// threads that a test starts.
    pub(super) fn calls_test(&self) -> bool {
        self.role == Role::Harness && self.text.contains("begin_short_backtrace")
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame::parse(&self.text)
    }
}

/// The symbols of one node of a journal, innermost first.
#[derive(Clone, Copy)]
pub struct NodeSymbols<'a> {
    pub own: &'a [Symbol],
    /// Those of the function that its caller called, if that one only jumped here.
    pub jumped_from: &'a [Symbol],
}

impl<'a> IntoIterator for NodeSymbols<'a> {
    type Item = &'a Symbol;
    type IntoIter = std::iter::Chain<std::slice::Iter<'a, Symbol>, std::slice::Iter<'a, Symbol>>;

    fn into_iter(self) -> Self::IntoIter {
        self.own.iter().chain(self.jumped_from)
    }
}
