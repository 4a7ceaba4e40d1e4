//! Finding in a module the functions that `[[allocator]]` names.

use std::collections::BTreeSet;

use crate::format::allocators::{Entries, Entry};
use crate::format::pools::Signature;
use crate::format::run_record::{Cause, RunRecord};
use crate::format::variables::{DEFER, POOLS};
use crate::recorder::runtime::variables;
use crate::recorder::sys::inlining;
use crate::recorder::sys::symbol_table::SymbolTable;

/// What GCC adds to a copy of a function that takes other arguments.
const CLONES: [&[u8]; 2] = [b"isra", b"constprop"];

/// Tells the command which of them it has found. Gives those that have calls which pass no entry.
pub fn add<'a>(
    bytes: &[u8],
    table: &SymbolTable<'a>,
    entries: &mut Entries<'a>,
) -> Option<Vec<String>> {
    let named =
        Vec::<Signature>::from_iter(variables::text(POOLS)?.split('/').flat_map(str::parse));
    named.first()?;
    let number = |symbol: &[u8]| named.iter().position(|it| it.is_named(symbol));
    let (mut found, mut bypassed) = (BTreeSet::new(), BTreeSet::new());
    for (name, code) in table.functions(|_| true) {
        let mut parts = name.split(|&it| it == b'.');
        let Some((code, at)) = code.zip(parts.next().and_then(number)) else { continue };
        if !name.contains(&b'.') {
            entries.insert(code.start, Entry { name, code, shape: named[at].shape });
            found.insert(&named[at].function);
        } else if parts.any(|it| CLONES.contains(&it)) {
            bypassed.insert(at);
        }
    }
    if !found.is_empty() {
        let record = variables::text(DEFER).and_then(|it| RunRecord::open(it.as_ref(), false).ok());
        for (record, function) in
            record.iter().flat_map(|it| found.iter().map(move |name| (it, name)))
        {
            record.take_back(Cause::NoSuchFunction, function.as_bytes());
        }
        bypassed.extend(inlining::inlined(bytes, number).into_iter().flatten());
    }
    Some(bypassed.into_iter().map(|at| named[at].function.clone()).collect())
}
