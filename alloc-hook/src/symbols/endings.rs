//! How a process's threads ended: where they panicked, and who called `exit`.

use super::{Role, Symbol, Symbols};
use crate::format::frame::Frame;
use crate::format::function::canonical;
use crate::format::injection::{EXIT_FAILURE, EXIT_SUCCESS};
use crate::format::journal::Journal;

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

/// A panic allocates, so its stack is in the journal. An exit is there only under `inject`.
pub fn endings(journal: &Journal, symbols: &Symbols) -> Vec<Ending> {
    let nodes = symbols.of_nodes(journal);
    let mut found = Vec::new();
    for key in journal.keys.iter().map(|counted| counted.key) {
        let Some(leaf) = key.subject.stack() else { continue };
        let all = Vec::from_iter(journal.stack(leaf).flat_map(|(node, _)| nodes[node]));
        let label = journal.name(key.label);
        let in_std = |end| {
            all.iter().rposition(|it| it.role == Role::Toolchain && function(it).ends_with(end))
        };
        let (hook, resumed) = (in_std("panic_with_hook"), in_std("resume_unwind"));
        let exit = matches!(label, EXIT_FAILURE | EXIT_SUCCESS).then_some(0);
        let Some(start) = hook.or(resumed).or(exit) else { continue };
        let outside = &all[start..];
        let first = outside.iter().position(|it| matches!(it.role, Role::Program | Role::Harness));
        let is_outermost = first
            .map(|at| outside[at])
            .is_none_or(|it| it.role == Role::Harness || it.is_test || is_main(it));
        // `unwrap`, `expect` and `panic!` can carry an error. `assert_eq!` and indexing speak of a value.
        let in_std = &outside[..first.unwrap_or(outside.len())];
        let carries_error = in_std.last().is_some_and(|it| function(it).ends_with("::panic_fmt"))
            || in_std.iter().any(|it| function(it) == "core::result::unwrap_failed");
        let manner = match (hook, resumed) {
            (Some(_), _) if is_outermost && carries_error => Manner::ErrorReported,
            (Some(_), _) => Manner::Fault,
            (_, Some(_)) if is_outermost => continue,
            (_, Some(_)) => Manner::Unwound,
            _ if !is_outermost => Manner::Quit,
            _ if label == EXIT_SUCCESS => Manner::Success,
            _ => Manner::ErrorStatus,
        };
        let (frames, is_success) = (program_frames(outside.iter().copied()), label == EXIT_SUCCESS);
        found.push(Ending { frames, manner, is_success });
    }
    found
}

/// The program's frames of each request that was refused, innermost first.
pub fn refused_stacks(journal: &Journal, symbols: &Symbols) -> Vec<Vec<String>> {
    let nodes = symbols.of_nodes(journal);
    let leaves =
        journal.keys.iter().filter(|it| it.refused).filter_map(|it| it.key.subject.stack());
    leaves
        .map(|leaf| program_frames(journal.stack(leaf).flat_map(|(node, _)| nodes[node])))
        .collect()
}

fn program_frames<'a>(stack: impl Iterator<Item = &'a Symbol>) -> Vec<String> {
    let inside = stack.take_while(|it| it.role != Role::Harness);
    inside.filter(|it| it.role == Role::Program).map(|it| it.text.clone()).collect()
}

fn function(symbol: &Symbol) -> &str {
    Frame::parse(&symbol.text).function
}

fn is_main(symbol: &Symbol) -> bool {
    let name = canonical(function(symbol));
    name.split_once("::").map_or(name.as_str(), |(_, inside)| inside) == "main"
}
