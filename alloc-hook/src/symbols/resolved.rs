//! What is known of the addresses in one module.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use super::defect::Defect;
use super::paths::Paths;
use super::symbol::Symbol;

/// The frame inside another, as that one's module sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    /// With its return address.
    Local(u64),
    Elsewhere,
}

/// What a file says of itself, whichever addresses are asked about.
#[derive(Clone, Default)]
pub(super) struct Facts {
    pub paths: Paths,
    pub build_folder: Option<PathBuf>,
    /// Whether it came with the system or with a package, and so holds no site.
    pub is_installed: bool,
    pub has_symbol_table: bool,
    pub has_rust_main: bool,
    pub links_recorder: bool,
    /// One that the preload library does not patch.
    pub has_own_allocator: bool,
}

#[derive(Default)]
pub(super) struct Resolved {
    /// By return address, innermost first.
    pub symbols: HashMap<u64, Vec<Symbol>>,
    /// Each return address, with each frame that was seen inside it.
    pub calls: HashSet<(u64, Callee)>,
    /// For those of `calls` that reached the frame through a function which left none.
    pub jumped_from: HashMap<(u64, Callee), Vec<Symbol>>,
    /// The name that each call into another module was made by.
    pub imports: HashMap<u64, String>,
    /// The symbol that holds each return address.
    pub functions: HashMap<u64, String>,
    pub defect: Option<Defect>,
    pub facts: Facts,
}

impl Resolved {
    /// The addresses, in order, and the calls that `known` has no answer to.
    pub fn missing_from(&self, known: &Self) -> (Vec<u64>, HashSet<(u64, Callee)>) {
        let offsets = self.symbols.keys().copied();
        let mut offsets = Vec::from_iter(offsets.filter(|it| !known.symbols.contains_key(it)));
        offsets.sort_unstable();
        (offsets, self.calls.difference(&known.calls).copied().collect())
    }

    pub fn absorb(&mut self, other: Self) {
        self.symbols.extend(other.symbols);
        self.calls.extend(other.calls);
        self.jumped_from.extend(other.jumped_from);
        self.imports.extend(other.imports);
        self.functions.extend(other.functions);
        let has_own_allocator = self.facts.has_own_allocator || other.facts.has_own_allocator;
        self.facts = Facts { has_own_allocator, ..other.facts };
    }

    /// Takes the answers to its own questions, so that those of earlier runs leave no trace.
    pub fn answer_from(&mut self, mut known: Self) {
        known.symbols.retain(|offset, _| self.symbols.contains_key(offset));
        known.jumped_from.retain(|call, _| self.calls.contains(call));
        *self = Self { calls: std::mem::take(&mut self.calls), ..known };
    }
}
