//! How a process's threads ended: where they panicked, and who called `exit`.

use anyhow::Result;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::function::canonical;
use retry_coverage::format::injection::{EXIT_FAILURE, EXIT_SUCCESS};
use retry_coverage::format::journal::{Counted, Journal};
use retry_coverage::format::row::{Row, Status};
use retry_coverage::symbols::{NodeSymbols, Role, Stack, Symbol};

use crate::judge::Resolved;
use crate::project::checkout::Checkout;
use crate::project::statements::was_checked_before;

/// Of two in one process, the greater says more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manner {
    /// A test or `main` exits with status zero.
    Success,
    /// A test or `main` exits with another, as it does when it returns an error.
    ErrorStatus,
    /// The product unwinds without a panic of its own. It may only pass on a test's.
    Unwound,
    /// A test or `main` panics on an error that was returned to it.
    ErrorReported,
    /// Any other panic: one in the product's code, or a failed assertion.
    Fault,
    /// The product's code exits, with any status.
    Quit,
}

/// A panic, or an exit.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Ending {
    /// The program's frames, innermost first.
    pub frames: Vec<String>,
    pub manner: Manner,
    /// Tells an exit with status zero from another at the same place.
    is_success: bool,
}

/// What the frames of std say of an ending.
#[derive(Clone, Copy)]
enum Event {
    /// `unwrap`, `expect` and `panic!` can carry an error. `assert_eq!` and indexing speak of a value.
    Panic {
        carries_error: bool,
    },
    ResumedUnwind,
    Exit {
        is_success: bool,
    },
    Refusal,
}

/// An event, and the frames outside it.
fn event<'a>(
    journal: &Journal,
    nodes: &[NodeSymbols<'a>],
    counted: &Counted,
) -> Option<(Event, Vec<&'a Symbol>)> {
    let mut all = Vec::from_iter(
        journal.stack(counted.key.subject.stack()?).flat_map(|(node, _)| nodes[node]),
    );
    let in_std = |end| {
        all.iter().rposition(|it| it.role == Role::Toolchain && it.frame().function.ends_with(end))
    };
    let (hook, resumed) = (in_std("panic_with_hook"), in_std("resume_unwind"));
    let outside = all.split_off(hook.or(resumed).unwrap_or(0));
    let event = match journal.name(counted.key.label) {
        _ if hook.is_some() => {
            let in_std =
                outside.iter().take_while(|it| !matches!(it.role, Role::Program | Role::Harness));
            let functions = Vec::from_iter(in_std.map(|it| it.frame().function));
            let is_panic = functions.last().is_some_and(|it| it.ends_with("::panic_fmt"));
            Event::Panic {
                carries_error: is_panic || functions.contains(&"core::result::unwrap_failed"),
            }
        }
        _ if resumed.is_some() => Event::ResumedUnwind,
        label @ (EXIT_SUCCESS | EXIT_FAILURE) => Event::Exit { is_success: label == EXIT_SUCCESS },
        _ => counted.refused.then_some(Event::Refusal)?,
    };
    Some((event, outside))
}

/// `is_outermost` says whether the event was in a test, in `main` or in the harness.
fn manner(event: Event, is_outermost: bool) -> Option<Manner> {
    Some(match (event, is_outermost) {
        (Event::Panic { carries_error: true }, true) => Manner::ErrorReported,
        (Event::Panic { .. }, _) => Manner::Fault,
        (Event::ResumedUnwind, false) => Manner::Unwound,
        (Event::Exit { .. }, false) => Manner::Quit,
        (Event::Exit { is_success: true }, true) => Manner::Success,
        (Event::Exit { is_success: false }, true) => Manner::ErrorStatus,
        (Event::ResumedUnwind | Event::Refusal, _) => return None,
    })
}

/// A panic allocates, so its stack is in the journal. An exit is there only under `inject`.
pub fn endings(resolved: &Resolved, journal: &Journal) -> Result<Vec<Ending>> {
    let nodes = resolved.symbols.of_nodes(journal);
    let events = Vec::from_iter(journal.keys.iter().filter_map(|it| event(journal, &nodes, it)));
    let run = resolved.run_of(events.iter().map(|(_, outside)| {
        let inside = outside.iter().copied().take_while(|it| it.role != Role::Harness);
        (
            journal,
            Stack::of_frames(inside.filter(|it| it.role == Role::Program)),
            Row::event(Status::Uncovered, ""),
        )
    }))?;
    let (mut found, mut refused) = (Vec::new(), Vec::new());
    for (stack, (event, outside)) in
        run.uncovered.iter().filter_map(|it| Some((it, &events[it.key?.index()])))
    {
        let frames = Vec::from_iter(stack.frames.iter().map(|&id| run.frame_text(id).to_owned()));
        let first = outside.iter().find(|it| matches!(it.role, Role::Program | Role::Harness));
        let is_outermost = first.is_none_or(|it| {
            it.role == Role::Harness || run.is_test[stack.frames[0].index()] || is_main(it)
        });
        let is_success = matches!(event, Event::Exit { is_success: true });
        match manner(*event, is_outermost) {
            Some(manner) => found.push(Ending { frames, manner, is_success }),
            None => refused.extend(matches!(event, Event::Refusal).then_some(frames)),
        }
    }
    for ending in
        found.iter_mut().filter(|it| it.manner == Manner::ErrorReported && !refused.is_empty())
    {
        if refused.iter().all(|stack| had_succeeded(stack, ending) == Some(true)) {
            ending.manner = Manner::Fault;
        }
    }
    Ok(found)
}

fn is_main(symbol: &Symbol) -> bool {
    let name = canonical(symbol.frame().function);
    name.split_once("::").map_or(name.as_str(), |(_, inside)| inside) == "main"
}

/// Whether a test panicked further down than a statement in which a request failed, and which
/// checked its result. The product then said that all was well, and the panic is about something else.
fn had_succeeded(refused: &[String], ending: &Ending) -> Option<bool> {
    let panic = Frame::parse(ending.frames.first()?);
    let call = refused
        .iter()
        .map(|text| Frame::parse(text))
        .find(|it| (it.function, it.file) == (panic.function, panic.file))?;
    let text = Checkout::of(&[call])?.text(call.file?)?;
    was_checked_before(&text, call.line?, panic.line?)
}
