//! Telling whether a request of the running program can fail safely, one address at a time.

use std::path::Path;

use foldhash::HashMap;

use super::binary::Binary;
use super::elf::{self, Files, Function};
use super::stack::without_recorder;
use super::{Role, Symbol, failure};
use crate::format::row::OnFailure;

/// One binary, kept open for the rest of the process.
pub struct Callers {
    binary: Binary<'static>,
    /// In the order of their addresses.
    functions: Vec<Function<'static>>,
    /// By return address.
    known: HashMap<u64, Vec<Symbol>>,
}

impl Callers {
    pub fn open(path: &Path) -> Option<Self> {
        let files: &Files = Box::leak(Box::default());
        let elf = object::File::parse(files.keep_mapped(elf::map(path)?)).ok()?;
        let mut functions = Vec::from_iter(elf::functions(&elf, false, |_| true));
        functions.sort_unstable_by_key(|function| function.code.start);
        Some(Self { binary: Binary::open(elf, path, files), functions, known: HashMap::default() })
    }

    /// Whether the code that called std gets an error if this request fails. `stack` has the offsets
    /// of its return addresses, innermost first.
    pub fn returns(&mut self, stack: &[u64]) -> bool {
        let Self { binary, functions, known } = self;
        let (mut has_entered, mut needed) = (false, 0);
        for &offset in stack {
            let symbols = known.entry(offset).or_insert_with(|| {
                let call = offset.saturating_sub(1);
                let before = &functions[..functions.partition_point(|it| it.code.start <= call)];
                binary.symbols_at(call, before.last().filter(|it| it.code.contains(&call)))
            });
            needed += 1;
            has_entered |= binary.entries.contains(&offset.saturating_sub(1));
            if has_entered && symbols.iter().any(|it| it.role == Role::Program) {
                break;
            }
        }
        let all = Vec::from_iter(stack[..needed].iter().flat_map(|offset| &known[offset]));
        failure::on_failure(without_recorder(&all)) == OnFailure::Returns
    }
}
