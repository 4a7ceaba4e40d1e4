//! The rows that say which program and which tests ran.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::format::frame::Frame;
use crate::format::function::canonical;
use crate::format::journal::Journal;
use crate::format::programs;
use crate::format::row::{Row, Status};
use crate::format::test_name::is_test_name;
use crate::symbols::{NodeSymbols, Role};

/// None for a journal of format 1.
pub fn rows(journal: &Journal, nodes: &[NodeSymbols<'_>]) -> Vec<Row<'static>> {
    let is_format_1 = journal.threads.is_empty() && journal.root.is_none();
    let Some(module) = journal.modules.first().filter(|_| !is_format_1) else {
        return Vec::new();
    };
    let program = programs::without_hash(module.path.rsplit('/').next().unwrap_or_default());
    let tests = tests(journal, nodes).into_iter().map(|test| format!("{program}::{test}"));
    let names = [program.to_owned()].into_iter().chain(tests);
    names.map(|name| Row::event(Status::Ran, name)).collect()
}

/// libtest names a thread after each test. A pool may number its threads by the machine's cores, so
/// names that differ only in a final number count as one, unless the program has such a function.
fn tests<'a>(journal: &'a Journal, nodes: &[NodeSymbols<'_>]) -> BTreeSet<&'a str> {
    let all = nodes.iter().copied().flatten();
    let own = all.filter(|symbol| symbol.role == Role::Program && symbol.package.is_none());
    let texts = HashSet::from_iter(own.map(|symbol| symbol.text.as_str()));
    let last = |name: &str| name.rsplit("::").next().unwrap_or(name).to_owned();
    let functions = HashSet::from_iter(
        texts.into_iter().map(|text| last(&canonical(Frame::parse(text).function))),
    );
    let names = journal.threads.iter().filter_map(|thread| match journal.name(thread.name) {
        name if thread.is_test => Some(name),
        name if !is_test_name(name) => None,
        name if name.contains("::") || functions.contains(name) => Some(name),
        name => Some(name.trim_end_matches(|c: char| c.is_ascii_digit())),
    });
    names.collect()
}
