//! What a stack says of how a thread ended: a panic, a failed assertion, an exit or a crash.

use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::function::canonical;
use retry_coverage::symbols::{Role, Symbol};

use crate::model::{Run, Stack};
use crate::project::checkout::Checkout;
use crate::project::statements::{is_assertion, was_checked_before};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Manner {
    /// A test or `main` unwraps an error, or a test returns one.
    ErrorReached,
    /// A test or `main` calls `panic!` or unwraps `None`, which may be about an error or about a wrong result.
    Complained,
    /// An assertion of a test's or of `main`'s fails, or it panics over a value in another way.
    Asserted,
    /// The product panics.
    Panicked,
    /// The product unwinds without a panic of its own. It may only pass on a test's.
    Unwound,
    /// The stack called `exit`, or a signal interrupted it.
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ending {
    pub manner: Manner,
    /// The program's frames, innermost first, from the first that is the project's if one is.
    pub frames: Vec<String>,
    pub is_in_test: bool,
    /// Whether it is in a test, in `main` or in the harness.
    pub is_outermost: bool,
}

/// What the frames of std and of a test framework say.
#[derive(Clone, Copy)]
pub enum Event {
    /// What it means if it is outermost.
    Panic(Manner),
    ResumedUnwind,
    Reported(Manner),
}

const GOOGLETEST_FAILURE: &str = "testing::internal::AssertHelper::operator=";

/// Whether a program with this symbol can have an [`Event`].
pub fn has_events(symbol: &Symbol) -> bool {
    symbol.role == Role::Toolchain || symbol.text.starts_with("testing::")
}

/// The event that an allocation was made for, and the place of the first symbol outside it.
pub fn event(stack: &[&Symbol]) -> Option<(Event, usize)> {
    let last = |role, end| {
        stack
            .iter()
            .rposition(|it| it.role == role && canonical(it.frame().function).ends_with(end))
    };
    let panic = last(Role::Toolchain, "panic_with_hook").map(|at| {
        let in_std =
            stack[at..].iter().take_while(|it| !matches!(it.role, Role::Program | Role::Harness));
        let functions = Vec::from_iter(in_std.map(|it| it.frame().function));
        let manner = match functions.last() {
            _ if functions.contains(&"core::result::unwrap_failed") => Manner::ErrorReached,
            _ if functions.iter().any(|it| it.starts_with("core::option::")) => Manner::Complained,
            Some(last) if last.ends_with("::panic_fmt") => Manner::Complained,
            _ => Manner::Asserted,
        };
        (Event::Panic(manner), at)
    });
    let returned = || {
        Some((Event::Reported(Manner::ErrorReached), last(Role::Harness, "assert_test_result")?))
    };
    let asserted = || {
        let at = stack.iter().position(|it| it.text.starts_with(GOOGLETEST_FAILURE))?;
        Some((Event::Reported(Manner::Asserted), at + 1))
    };
    // Cheap first: nearly every stack has none.
    let marks = ["panic_with_hook", "resume_unwind", "assert_test_result", GOOGLETEST_FAILURE];
    stack.iter().any(|it| marks.iter().any(|mark| it.text.contains(mark))).then_some(())?;
    panic
        .or_else(|| Some((Event::ResumedUnwind, last(Role::Toolchain, "resume_unwind")?)))
        .or_else(returned)
        .or_else(asserted)
}

/// The program's symbols among those outside an event, up to the test harness.
pub fn inside_harness<'a>(outside: &[&'a Symbol]) -> Vec<&'a Symbol> {
    let inside = outside.iter().copied().take_while(|it| it.role != Role::Harness);
    inside.filter(|it| it.role == Role::Program).collect()
}

/// `stack` is the judged form of `inside`, which is from [`inside_harness`].
pub fn ending(event: Event, inside: &[&Symbol], stack: &Stack, run: &Run) -> Option<Ending> {
    let frames = &stack.frames[..inside.len().min(stack.frames.len())];
    let own = &frames[frames.iter().position(|&id| is_own(run.frame_text(id))).unwrap_or(0)..];
    let is_outermost =
        inside.first().is_none_or(|it| run.is_test[frames[0].index()] || is_main(it));
    let manner = match (event, is_outermost) {
        (Event::Panic(manner), true) | (Event::Reported(manner), _) => manner,
        (Event::Panic(_), false) => Manner::Panicked,
        (Event::ResumedUnwind, false) => Manner::Unwound,
        (Event::ResumedUnwind, true) => return None,
    };
    let is_in_test = own.first().is_some_and(|id| run.is_test[id.index()]);
    let frames = own.iter().map(|&id| run.frame_text(id).to_owned()).collect();
    Some(Ending { manner, frames, is_in_test, is_outermost })
}

pub fn is_own(frame: &str) -> bool {
    Frame::parse(frame).file.is_some_and(|it| dependency(it).is_none())
}

fn is_main(symbol: &Symbol) -> bool {
    let name = canonical(symbol.frame().function);
    name.split_once("::").map_or(name.as_str(), |(_, inside)| inside) == "main"
}

impl Ending {
    /// Whether the test's source shows that its panic is over a wrong result: it is an assertion, or
    /// it comes after the statement in which the request failed had checked its result.
    pub fn is_over_result(&self, refused: &[String]) -> Option<bool> {
        let panic = Frame::parse(self.frames.first()?);
        let text = Checkout::of(&[panic])?.text(panic.file?)?;
        let mut calls = refused.iter().map(|text| Frame::parse(text));
        let call = calls.find(|it| (it.function, it.file) == (panic.function, panic.file));
        let was_checked = call.and_then(|it| was_checked_before(&text, it.line?, panic.line?));
        Some(
            was_checked == Some(true)
                || self.manner == Manner::Complained && is_assertion(&text, panic.line?)?,
        )
    }
}
