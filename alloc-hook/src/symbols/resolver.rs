//! The symbols of every address in a set of journals.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::defect::Defect;
use super::module::{Means, Use};
use super::parallel::each_in_parallel;
use super::paths::Paths;
use super::resolved::{Callee, Resolved};
use super::role::Role;
use super::symbol::{NodeSymbols, Symbol};
use crate::format::frame::{CUT, Frame, UNKNOWN};
use crate::format::journal::{CUT_MODULE, Journal, Module, Node, Scope, ScopeId};

pub struct Symbols {
    modules: HashMap<Use, Resolved>,
    /// By name: the exported functions that were called from another module, and only jumped on.
    exported_jumps: HashMap<String, Vec<Symbol>>,
    cut: Vec<Symbol>,
    unknown: Vec<Symbol>,
}

fn use_of(journal: &Journal, module: &Module) -> Use {
    let is_program = journal.program() == Some(module);
    Use { module: module.clone(), is_program, project: journal.root.clone() }
}

/// Each node that has a caller, with that caller and what the node is to it.
fn calls(journal: &Journal) -> impl Iterator<Item = Option<(Node, Node, Callee)>> {
    journal.nodes.iter().map(|&node| {
        let caller = journal.nodes[node.parent.0.checked_sub(1)? as usize];
        let is_local = caller.module == node.module;
        Some((node, caller, if is_local { Callee::Local(node.offset) } else { Callee::Elsewhere }))
    })
}

fn of_number<T>(by_module: &[Option<T>], number: u32) -> Option<&T> {
    by_module.get(number.checked_sub(1)? as usize)?.as_ref()
}

impl Symbols {
    /// Resolves every address of these journals, and tells `progress` how many of how many are
    /// done. `spares` are tried for a module whose own path no longer holds it.
    pub fn of(
        journals: &[Journal],
        spares: &[PathBuf],
        means: &Means,
        progress: impl Fn(usize, usize) + Sync,
    ) -> Self {
        let mut symbols = Self::wanted_by(journals);
        let (done, all) =
            (AtomicUsize::new(0), symbols.modules.values().map(|it| it.symbols.len()).sum());
        let progress = || progress(done.fetch_add(1, Relaxed) + 1, all);
        each_in_parallel(&mut symbols.modules, means.threads, |(module, resolved)| {
            module.resolve(spares, resolved, means, &progress);
        });
        symbols.exported_jumps = symbols.find_exported_jumps(journals, spares);
        symbols
    }

    /// Resolves only the programs' own addresses, for the cache's sake.
    pub fn cache_programs(journals: &[Journal], means: &Means) {
        for (module, mut resolved) in Self::wanted_by(journals).modules {
            if module.is_program {
                module.resolve(&[], &mut resolved, means, &|| ());
            }
        }
    }

    fn wanted_by(journals: &[Journal]) -> Self {
        let mark = |text: &str| vec![Symbol::without_place(text)];
        let (modules, exported_jumps) = Default::default();
        let mut symbols = Self { modules, exported_jumps, cut: mark(CUT), unknown: mark(UNKNOWN) };
        journals.iter().for_each(|journal| symbols.want(journal));
        symbols
    }

    fn want(&mut self, journal: &Journal) {
        for (number, module) in (1..).zip(&journal.modules) {
            let mut nodes = journal.nodes.iter().filter(|node| node.module == number).peekable();
            if nodes.peek().is_some() || journal.program() == Some(module) {
                let resolved = self.modules.entry(use_of(journal, module)).or_default();
                resolved.symbols.extend(nodes.map(|node| (node.offset, Vec::new())));
                let own = calls(journal).flatten().filter(|(_, caller, _)| caller.module == number);
                resolved.calls.extend(own.map(|(_, caller, callee)| (caller.offset, callee)));
            }
        }
    }

    fn by_module(&self, journal: &Journal) -> Vec<Option<&Resolved>> {
        journal.modules.iter().map(|module| self.modules.get(&use_of(journal, module))).collect()
    }

    /// The name by which `caller` called into another module, unless that is the function of `node`.
    fn missing_import<'a>(
        modules: &[Option<&'a Resolved>],
        node: Node,
        caller: Node,
    ) -> Option<&'a str> {
        let name = of_number(modules, caller.module)?.imports.get(&caller.offset)?;
        (of_number(modules, node.module)?.functions.get(&node.offset)? != name).then_some(name)
    }

    /// Such a function's library may be in no stack at all.
    fn find_exported_jumps(
        &self,
        journals: &[Journal],
        spares: &[PathBuf],
    ) -> HashMap<String, Vec<Symbol>> {
        let mut wanted = HashMap::<_, BTreeSet<_>>::default();
        for journal in journals {
            let modules = self.by_module(journal);
            let names = calls(journal).flatten();
            let names = BTreeSet::from_iter(
                names.filter_map(|(node, caller, _)| Self::missing_import(&modules, node, caller)),
            );
            for (module, resolved) in journal.modules.iter().zip(&modules) {
                let is_installed = crate::format::programs::is_installed(module.path.as_ref());
                if !names.is_empty() && !resolved.map_or(is_installed, |it| it.facts.is_installed) {
                    wanted.entry(use_of(journal, module)).or_default().extend(&names);
                }
            }
        }
        let find = |(module, names): (Use, BTreeSet<&str>)| {
            module.exported_jumps(spares, &Vec::from_iter(names))
        };
        wanted.into_iter().flat_map(find).collect()
    }

    /// The symbols of each of a journal's nodes, in their order.
    pub fn of_nodes(&self, journal: &Journal) -> Vec<NodeSymbols<'_>> {
        let modules = self.by_module(journal);
        let own = |node: &Node| match node.module {
            CUT_MODULE => &self.cut,
            module => of_number(&modules, module)
                .and_then(|it| it.symbols.get(&node.offset))
                .unwrap_or(&self.unknown),
        };
        let jumped_from = |(node, caller, callee): (Node, Node, Callee)| {
            let local =
                of_number(&modules, caller.module)?.jumped_from.get(&(caller.offset, callee));
            local.or_else(|| self.exported_jumps.get(Self::missing_import(&modules, node, caller)?))
        };
        let symbols = |(node, call): (&Node, Option<_>)| NodeSymbols {
            own: own(node),
            jumped_from: call.and_then(jumped_from).map_or(&[], Vec::as_slice),
        };
        journal.nodes.iter().zip(calls(journal)).map(symbols).collect()
    }

    /// Stacks are grouped and abridged by package, and a path alone does not say which one a file is
    /// in. A reader that knows the journal's project can.
    pub fn assign_packages(
        &mut self,
        journal: &Journal,
        mut package_of: impl FnMut(&str) -> Option<String>,
    ) {
        for module in &journal.modules {
            let Some(resolved) = self.modules.get_mut(&use_of(journal, module)) else { continue };
            let all = resolved.symbols.values_mut().chain(resolved.jumped_from.values_mut());
            for symbol in
                all.flatten().filter(|it| it.role == Role::Program && it.package.is_none())
            {
                symbol.package = symbol.frame().file.and_then(&mut package_of);
            }
        }
    }

    pub fn defect(&self, journal: &Journal, module: &Module) -> Option<Defect> {
        self.modules.get(&use_of(journal, module))?.defect
    }

    /// The folder that the journal's relative paths start from, as it was recorded.
    pub fn root(&self, journal: &Journal) -> String {
        let root = self
            .program(journal)
            .and_then(|it| it.facts.paths.root.as_ref())
            .or(journal.root.as_ref());
        root.map(|it| it.to_string_lossy().into_owned())
            .filter(|it| !it.is_empty())
            .unwrap_or(".".into())
    }

    /// The folders in which the Rust of the journal's modules was compiled.
    pub fn build_folders(&self, journal: &Journal) -> BTreeSet<&Path> {
        let built_here =
            self.by_module(journal).into_iter().flatten().filter(|it| !it.facts.is_installed);
        built_here.filter_map(|it| it.facts.build_folder.as_deref()).collect()
    }

    /// The frame that opened a scope.
    pub fn scope(&self, journal: &Journal, id: ScopeId) -> Symbol {
        let scope = &journal.scopes[id.0 as usize - 1];
        self.at(journal, scope.step.trim_end_matches("::{{closure}}"), scope)
    }

    /// The frame of a place that the journal's program named itself.
    pub(super) fn at(&self, journal: &Journal, function: &str, at: &Scope) -> Symbol {
        let (program, nowhere) = (self.program(journal), Paths::default());
        // `file!()` starts where the compiler ran, and debug info does not.
        let folder = program
            .and_then(|it| it.facts.build_folder.as_ref())
            .filter(|_| at.file.ends_with(".rs"));
        let file = folder.map_or_else(|| PathBuf::from(&at.file), |folder| folder.join(&at.file));
        let place = program.map_or(&nowhere, |it| &it.facts.paths).place(&file.to_string_lossy());
        Symbol::new(
            Frame { function, file: Some(&place.shown), line: Some(at.line) },
            Role::Program,
        )
    }

    fn program(&self, journal: &Journal) -> Option<&Resolved> {
        self.modules.get(&use_of(journal, journal.program()?))
    }
}
