//! The functions at an address, from DWARF.

use std::cell::OnceCell;
use std::path::Path;

use addr2line::{Context, FrameIter, Loader, LookupResult};
use gimli::ReaderOffset;

use super::names::{self, Mangling};

pub type Slice<'a> = gimli::EndianSlice<'a, gimli::NativeEndian>;

/// One file's DWARF. A `Loader` alone would map the file again, and sort all of its symbols.
pub struct DebugInfo<'a> {
    context: Context<Slice<'a>>,
    path: &'a Path,
    /// For the units that are in other files, as with split debug info.
    split: OnceCell<Option<Loader>>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(dwarf: gimli::Dwarf<Slice<'a>>, path: &'a Path) -> Option<Self> {
        Some(Self { context: Context::from_dwarf(dwarf).ok()?, path, split: OnceCell::new() })
    }

    pub fn inlined_at(&self, address: u64) -> Vec<Inlined<'_>> {
        match self.context.find_frames(address) {
            LookupResult::Output(frames) => inlined(frames.ok()),
            LookupResult::Load { .. } => {
                let loader = self.split.get_or_init(|| Loader::new(self.path).ok()).as_ref();
                inlined(loader.and_then(|loader| loader.find_frames(address).ok()))
            }
        }
    }
}

/// A function at an address.
#[derive(Default)]
pub struct Inlined<'a> {
    /// As DWARF has it.
    pub name: Option<String>,
    pub entry: Option<gimli::UnitOffset>,
    /// Its file and line.
    pub location: Option<(&'a str, Option<u32>)>,
}

impl Inlined<'_> {
    /// Takes a symbol's name if that says more.
    pub fn take_name_from(&mut self, symbol: &str) {
        let is_bare = |name: &str| names::mangling(name) == Mangling::None;
        let says_more = || !is_bare(symbol) && names::demangle(symbol).is_some();
        if self.name.as_deref().is_none_or(|name| is_bare(name) && says_more()) {
            self.name = Some(symbol.to_owned());
        }
    }
}

/// Innermost first.
pub fn inlined<R: gimli::Reader>(mut frames: Option<FrameIter<'_, R>>) -> Vec<Inlined<'_>> {
    let all = std::iter::from_fn(|| frames.as_mut()?.next().ok()?).map(|frame| Inlined {
        name: frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned())),
        entry: frame.dw_die_offset.map(|it| gimli::UnitOffset(it.0.into_u64() as usize)),
        location: frame.location.and_then(|at| Some((at.file?, at.line))),
    });
    all.collect()
}
