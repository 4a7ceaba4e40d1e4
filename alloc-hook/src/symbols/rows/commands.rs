//! What to type to reach a process's rows again.

use std::path::Path;

use foldhash::HashSet;

use crate::format::journal::Journal;
use crate::format::rerun;
use crate::format::row::Row;
use crate::symbols::{NodeSymbols, Symbol, Symbols};

/// Gives a row the command of its test, or that of the whole process if that runs no tests.
pub fn fill_in(
    journal: &Journal,
    symbols: &Symbols,
    nodes: &[NodeSymbols<'_>],
    rows: &mut [Row<'_>],
) {
    let mut is_in_harness = vec![false];
    for (node, symbols) in journal.nodes.iter().zip(nodes) {
        let is_here = symbols.into_iter().any(Symbol::calls_test);
        is_in_harness.push(is_here || is_in_harness[node.parent.0 as usize]);
    }
    let in_harness = journal.keys.iter().filter(|counted| {
        counted.key.subject.stack().is_some_and(|leaf| is_in_harness[leaf.0 as usize])
    });
    let announced = journal.threads.iter().filter(|it| it.is_test).map(|it| it.name);
    let tests = HashSet::from_iter(
        in_harness.map(|it| it.test).chain(announced).map(|it| journal.name(it)),
    );
    let of_program = tests.is_empty().then(|| program(journal, symbols)).flatten();
    for row in rows.iter_mut().filter(|row| row.numbers.bytes.is_some()) {
        let is_test = tests.contains(row.test) && !matches!(row.test, "" | "main");
        let of_test = || rerun::of_test(row.test, row.package, &journal.launch.cargo);
        row.command =
            is_test.then(of_test).flatten().or(of_program.clone()).unwrap_or_default().into();
    }
}

fn program(journal: &Journal, symbols: &Symbols) -> Option<String> {
    let (typed, arguments) = journal.launch.words.split_first()?;
    let path = Path::new(&journal.modules.first()?.path);
    // A doctest is gone once it has run.
    (!path.to_string_lossy().contains("rustdoctest")).then_some(())?;
    let program = match path.strip_prefix(symbols.root(journal)).ok() {
        Some(inside) => format!("./{}", inside.display()),
        None if typed.contains('/') => path.display().to_string(),
        None => typed.clone(),
    };
    shlex::try_join([&program].into_iter().chain(arguments).map(String::as_str)).ok()
}
