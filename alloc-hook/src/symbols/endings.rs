//! How a process's threads ended: where they panicked, and who called `exit`.

use super::{Role, Symbol, Symbols};
use crate::format::frame::Frame;
use crate::format::function::canonical;
use crate::format::injection::{EXIT_FAILURE, EXIT_SUCCESS};
use crate::format::journal::Journal;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Manner {
    /// `exit` with status zero.
    Success,
    /// A test or `main` reports an error that was returned to it.
    ErrorReported,
    /// Any other panic or exit: one in the product's code, or a failed assertion.
    Fault,
}

/// A panic, or an exit.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Ending {
    /// The program's frames, innermost first.
    frames: Vec<String>,
    pub manner: Manner,
}

/// A panic allocates, so its stack is in the journal. An exit is there only under `inject`.
pub fn endings(journal: &Journal, symbols: &Symbols) -> Vec<Ending> {
    let nodes = symbols.of_nodes(journal);
    let mut found = Vec::new();
    for key in journal.keys.iter().map(|counted| counted.key) {
        let Some(leaf) = key.subject.stack() else { continue };
        let all = Vec::from_iter(journal.stack(leaf).flat_map(|(node, _)| nodes[node]));
        let label = journal.name(key.label);
        let hook = all.iter().rposition(|it| {
            it.role == Role::Toolchain && function(it).ends_with("panic_with_hook")
        });
        let Some(start) = hook.or(matches!(label, EXIT_FAILURE | EXIT_SUCCESS).then_some(0)) else {
            continue;
        };
        let outside = &all[start..];
        let first = outside.iter().position(|it| matches!(it.role, Role::Program | Role::Harness));
        let is_outermost = first
            .map(|at| outside[at])
            .is_none_or(|it| it.role == Role::Harness || it.is_test || is_main(it));
        // `unwrap`, `expect` and `panic!` can carry an error. `assert_eq!` and indexing speak of a value.
        let in_std = &outside[..first.unwrap_or(outside.len())];
        let carries_error = in_std.last().is_some_and(|it| function(it).ends_with("::panic_fmt"))
            || in_std.iter().any(|it| function(it) == "core::result::unwrap_failed");
        let program = outside
            .iter()
            .take_while(|it| it.role != Role::Harness)
            .filter(|it| it.role == Role::Program);
        found.push(Ending {
            frames: program.map(|it| it.text.clone()).collect(),
            manner: match label {
                EXIT_SUCCESS => Manner::Success,
                _ if is_outermost && (hook.is_none() || carries_error) => Manner::ErrorReported,
                _ => Manner::Fault,
            },
        });
    }
    found
}

fn function(symbol: &Symbol) -> &str {
    Frame::parse(&symbol.text).function
}

fn is_main(symbol: &Symbol) -> bool {
    let name = canonical(function(symbol));
    name.split_once("::").map_or(name.as_str(), |(_, inside)| inside) == "main"
}
