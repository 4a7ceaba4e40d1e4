//! The symbolizer: from a journal's addresses to frames and rows. Library and CLI share it.
//!
//! It is told every journal first, so each binary is opened once and each address resolved once.
//!
//! Not public API. The CLI depends on the exact version of this crate.

#![allow(missing_docs)]

mod binary;
mod callers;
mod endings;
mod evidence;
mod failure;
mod flaw;
mod inlined;
mod names;
pub mod programs;
mod role;
mod rows;
mod source;
mod stack;
mod test_names;

use std::path::PathBuf;

use foldhash::HashMap;

use crate::format::frame::{CUT, Frame, UNKNOWN, dependency};
use crate::format::journal::{CUT_MODULE, Journal, Module, Scope, ScopeId};
use crate::format::runtimes;
pub use callers::{Caller, Callers};
pub use endings::{Ending, Manner, endings, refused_stacks};
pub use failure::StdCall;
pub use flaw::Flaw;
pub use role::Role;
#[cfg(target_os = "linux")]
pub(crate) use role::entry_section;
pub use rows::{impl_rows, is_fixture, rows};
use source::{Impls, Paths, TestCode};
pub use stack::Stack;

/// One function at an address. Inlining puts several at one.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// As it stands in a stack.
    pub text: String,
    pub role: Role,
    /// The dependency that its file is in.
    package: Option<String>,
    has_file: bool,
    /// Whether it is Rust without line tables, into which a call of std may have been inlined unseen.
    may_hide_std: bool,
    is_test: bool,
    call: StdCall,
    pub starts_job: bool,
    /// The header of the `impl` that it is written in, if that tells it from others of its name.
    impl_header: Option<String>,
}

impl Symbol {
    fn new(frame: Frame<'_>, role: Role, is_test: bool) -> Self {
        let package = frame.file.and_then(dependency).map(str::to_owned);
        let call = match role {
            Role::Toolchain => StdCall::of(frame.function),
            Role::CRuntime => StdCall::of_c(frame.function),
            _ => StdCall::Other,
        };
        let (text, has_file) = (frame.to_text(), frame.file.is_some());
        let starts_job = runtimes::starts_job(frame.function);
        let (may_hide_std, impl_header) = (!has_file, None);
        Self { text, role, package, has_file, may_hide_std, is_test, call, starts_job, impl_header }
    }

    fn without_place(function: &str) -> Self {
        Self::new(Frame { function, file: None, line: None }, Role::Program, false)
    }
}

#[derive(Default)]
struct Resolved {
    /// By offset, innermost first.
    symbols: HashMap<u64, Vec<Symbol>>,
    flaw: Option<Flaw>,
    /// The project's folder, if the preload library recorded the module.
    root: Option<PathBuf>,
    /// Whether it was in a process whose recorder was in another module, a library.
    is_host: bool,
    paths: Paths,
    /// The workspace's files that it was built from, as `source` rows have them.
    sources: Vec<String>,
}

pub struct Symbols {
    modules: HashMap<Module, Resolved>,
    cut: Vec<Symbol>,
    unknown: Vec<Symbol>,
    test_code: TestCode,
}

impl Symbols {
    /// Resolves every address of these journals, and tells `progress` how many of how many are
    /// done. `spares` are tried for a module whose own path no longer holds it.
    pub fn of(
        journals: &[Journal],
        spares: &[PathBuf],
        mut progress: impl FnMut(usize, usize),
    ) -> Self {
        let mark = |text: &str| vec![Symbol::without_place(text)];
        let mut symbols = Self {
            modules: HashMap::default(),
            cut: mark(CUT),
            unknown: mark(UNKNOWN),
            test_code: TestCode::default(),
        };
        journals.iter().for_each(|journal| symbols.want(journal));
        let (mut done, all) =
            (0, symbols.modules.values().map(|module| module.symbols.len()).sum());
        for (module, resolved) in &mut symbols.modules {
            binary::resolve(module, spares, &symbols.test_code, resolved, &mut || {
                done += 1;
                progress(done, all);
            });
        }
        symbols
    }

    fn want(&mut self, journal: &Journal) {
        for (number, module) in (1..).zip(&journal.modules) {
            let mut nodes = journal.nodes.iter().filter(|node| node.module == number).peekable();
            let is_program = journal.program() == Some(module);
            if nodes.peek().is_some() || is_program {
                let Resolved { symbols, root, is_host, .. } =
                    self.modules.entry(module.clone()).or_default();
                *root = root.take().or(journal.root.clone());
                *is_host |= !is_program && journal.is_hosted();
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

    /// Names the tests of a process that the preload library recorded.
    pub fn name_tests(&self, journal: &mut Journal) {
        if journal.root.is_some() {
            test_names::name_tests(&self.of_nodes(journal), journal);
        }
    }

    pub fn flaw(&self, module: &Module) -> Option<Flaw> {
        self.modules.get(module)?.flaw
    }

    /// A path from `file!()` in the journal's program, as frames spell it.
    pub fn source_path(&self, journal: &Journal, file: &str) -> String {
        self.program(journal).map_or(&Paths::default(), |program| &program.paths).place(file).shown
    }

    /// The frame that opened a scope.
    fn scope(&self, journal: &Journal, id: ScopeId) -> Symbol {
        let scope = &journal.scopes[id.0 as usize - 1];
        self.at(journal, scope.step.trim_end_matches("::{{closure}}"), scope)
    }

    /// The frame of a place that the journal's program named itself.
    fn at(&self, journal: &Journal, function: &str, at: &Scope) -> Symbol {
        let nowhere = Paths::default();
        let paths = self.program(journal).map_or(&nowhere, |program| &program.paths);
        let (place, line) = (paths.place(&at.file), Some(at.line));
        let is_test = self.test_code.holds(function, Some(&place), line);
        Symbol::new(Frame { function, file: Some(&place.shown), line }, Role::Program, is_test)
    }

    fn program(&self, journal: &Journal) -> Option<&Resolved> {
        self.modules.get(journal.program()?)
    }
}
