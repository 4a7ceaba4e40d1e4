//! The symbolizer: from module and offset to frames. Library and CLI share it.
//!
//! It is told every journal first, so each binary is opened once and each address resolved once.

mod binary;
mod callers;
mod paths;
mod role;

use std::path::PathBuf;

use foldhash::HashMap;

use super::frame::{CUT, UNKNOWN};
use super::journal::{CUT_MODULE, Journal, Module};
pub use binary::Flaw;
pub use callers::{Caller, Callers, is_fallible_call};
pub use role::Role;

/// One function at an address. Inlining puts several at one.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// As it stands in a stack.
    pub text: String,
    pub role: Role,
}

#[derive(Default)]
struct Resolved {
    /// By offset, innermost first.
    symbols: HashMap<u64, Vec<Symbol>>,
    flaw: Option<Flaw>,
    paths: paths::Paths,
}

pub struct Symbols {
    modules: HashMap<Module, Resolved>,
    cut: Vec<Symbol>,
    unknown: Vec<Symbol>,
}

impl Symbols {
    /// Resolves every address of these journals, and tells `progress` how many of how many are
    /// done. `spares` are tried for a module whose own path no longer holds it.
    pub fn of(
        journals: &[Journal],
        spares: &[PathBuf],
        mut progress: impl FnMut(usize, usize),
    ) -> Self {
        let mark = |text: &str| vec![Symbol { text: text.to_owned(), role: Role::Program }];
        let mut symbols =
            Self { modules: HashMap::default(), cut: mark(CUT), unknown: mark(UNKNOWN) };
        journals.iter().for_each(|journal| symbols.want(journal));
        let (mut done, all) =
            (0, symbols.modules.values().map(|module| module.symbols.len()).sum());
        for (module, resolved) in &mut symbols.modules {
            binary::resolve(module, spares, resolved, &mut || {
                done += 1;
                progress(done, all);
            });
        }
        symbols
    }

    fn want(&mut self, journal: &Journal) {
        for (number, module) in (1..).zip(&journal.modules) {
            let mut nodes = journal.nodes.iter().filter(|node| node.module == number).peekable();
            if nodes.peek().is_some() || number == 1 {
                let symbols = &mut self.modules.entry(module.clone()).or_default().symbols;
                symbols.extend(nodes.map(|node| (node.offset, Vec::new())));
            }
        }
    }

    /// The symbols of each of a journal's nodes, in their order.
    pub fn of_nodes(&self, journal: &Journal) -> Vec<&[Symbol]> {
        let modules: Vec<_> =
            journal.modules.iter().map(|module| self.modules.get(module)).collect();
        let find = |module: u32, offset| {
            modules.get(module.checked_sub(1)? as usize)?.as_ref()?.symbols.get(&offset)
        };
        (journal.nodes.iter())
            .map(|node| match node.module {
                CUT_MODULE => &self.cut,
                module => find(module, node.offset).unwrap_or(&self.unknown),
            })
            .map(Vec::as_slice)
            .collect()
    }

    pub fn flaw(&self, module: &Module) -> Option<Flaw> {
        self.modules.get(module)?.flaw
    }

    /// A path from `file!()` in the journal's program, as frames spell it.
    pub fn source_path(&self, journal: &Journal, file: &str) -> String {
        let program = journal.modules.first().and_then(|module| self.modules.get(module));
        program.map_or(&paths::Paths::default(), |program| &program.paths).place(file).shown
    }
}
