//! Naming libtest's tests by their stacks.
//!
//! The preload library cannot ask the program's std for a thread's name, and the kernel keeps only
//! 15 bytes of it. But the first of the program's functions that libtest calls is the test.

use foldhash::HashMap;

use super::{Role, Symbols};
use crate::format::function::canonical;
use crate::format::journal::Journal;
use crate::format::test_name::test_rank;

/// Where the stack down to a frame stands.
#[derive(Clone, Copy)]
enum Inside {
    Nothing,
    Harness,
    /// With its name's number, which is zero if the name is unknown.
    Test(u32),
}

pub fn name_tests(journal: &mut Journal, symbols: &Symbols) {
    // nextest, pytest or the program's own allocator has said which tests run.
    if journal.root.is_none() || journal.threads.iter().any(|thread| thread.name != 0) {
        return;
    }
    let (mut states, mut numbers) = (vec![Inside::Nothing], HashMap::default());
    for (index, symbols) in symbols.of_nodes(journal).into_iter().enumerate() {
        let outer = states[journal.nodes[index].parent.0 as usize];
        states.push(symbols.into_iter().rev().fold(outer, |state, symbol| {
            match (state, symbol.role) {
                (Inside::Nothing, _) if symbol.calls_test() => Inside::Harness,
                (Inside::Harness, Role::Program) => {
                    let function = canonical(symbol.frame().function);
                    Inside::Test(function.split_once("::").map_or(0, |(_crate, name)| {
                        *numbers
                            .entry(name.to_owned())
                            .or_insert_with(|| journal.add_test(name.into()))
                    }))
                }
                _ => state,
            }
        }));
    }
    for index in 0..journal.keys.len() {
        let (key, recorded) = (journal.keys[index].key, journal.keys[index].test);
        if let Some(Inside::Test(test)) = key.subject.stack().map(|leaf| states[leaf.0 as usize]) {
            journal.keys[index].test =
                std::cmp::max_by_key(recorded, test, |&test| test_rank(journal.name(test)));
        }
    }
}
