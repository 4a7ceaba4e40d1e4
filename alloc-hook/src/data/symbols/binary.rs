//! Looking addresses up in one ELF file: names in its symbol table, places in its DWARF.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fs::File;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::paths::Paths;
use super::role::{self, Role};
use super::{Resolved, Symbol};
use crate::data::frame::{Frame, split_outside_brackets};
use crate::data::journal::Module;

/// Why a module's frames are not as good as they could be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The file is missing, or is not the one that ran.
    Changed,
    Stripped,
    NoLineTables,
}

impl Flaw {
    pub fn loses_names(self) -> bool {
        self != Self::NoLineTables
    }

    /// What is wrong and what mends it, to follow the file's name.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Changed => {
                "was rebuilt or removed since it ran, so its frames have no names; run the tests \
                 again and report before the next build"
            }
            Self::Stripped => {
                "is stripped, so its frames have no names; set `strip = false` and \
                 `debug = \"line-tables-only\"` in its Cargo profile"
            }
            Self::NoLineTables => {
                "has no line tables, so sites lack file and line, and dependencies count as your \
                 code; set `debug = \"line-tables-only\"` and `strip = false` in its Cargo profile"
            }
        }
    }
}

pub(super) fn resolve(
    module: &Module,
    spares: &[PathBuf],
    resolved: &mut Resolved,
    progress: &mut dyn FnMut(),
) {
    let path = Path::new(&module.path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if role::is_system_library(&name) {
        return resolved.symbols.keys().for_each(|_| progress());
    }
    let mut candidates = std::iter::once(path).chain(spares.iter().map(PathBuf::as_path));
    if candidates.find_map(|path| look_up(path, module, resolved, progress)).is_none() {
        resolved.flaw = Some(Flaw::Changed);
    }
    for (offset, symbols) in resolved.symbols.iter_mut().filter(|(_, symbols)| symbols.is_empty()) {
        let function = &format!("{name}+{offset:#x}");
        symbols.push(Symbol {
            text: Frame { function, file: None, line: None }.to_text(),
            role: Role::Program,
        });
    }
}

/// `None` unless `path` holds the module.
fn look_up(
    path: &Path,
    module: &Module,
    resolved: &mut Resolved,
    progress: &mut dyn FnMut(),
) -> Option<()> {
    path.metadata().ok()?.is_file().then_some(())?;
    // SAFETY: linkers replace a binary by a new file, and leave the old one's bytes alone.
    let bytes = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    let build_id =
        elf.build_id().ok()?.map_or_else(|| Module::stand_in_for_build_id(path), <[u8]>::to_vec);
    (build_id == module.build_id).then_some(())?;

    let mut offsets: Vec<u64> = resolved.symbols.keys().copied().collect();
    offsets.sort_unstable();
    // A return address is just past its call, which may be the last instruction of a function.
    let calls: Vec<u64> = offsets.iter().map(|offset| offset.saturating_sub(1)).collect();
    let names = symbol_names(&elf, &calls);
    resolved.paths = paths(&elf);
    resolved.flaw = match resolved.paths.workspace {
        _ if elf.symbol_table().is_none() => Some(Flaw::Stripped),
        None => Some(Flaw::NoLineTables),
        Some(_) => None,
    };

    let dwarf = addr2line::Loader::new(path).ok();
    resolved.flaw = resolved.flaw.or(dwarf.is_none().then_some(Flaw::NoLineTables));
    let mut places = HashMap::default();
    for ((offset, call), name) in offsets.into_iter().zip(calls).zip(names) {
        let mut found = dwarf.as_ref().map(|dwarf| inlined_at(dwarf, call)).unwrap_or_default();
        // With line tables only, DWARF has bare names. The symbol table has the outermost in full.
        match (found.last_mut(), name) {
            (Some((function, _)), Some(name)) if !function.as_deref().is_some_and(is_mangled) => {
                *function = Some(name.to_owned())
            }
            (None, Some(name)) => found.push((Some(name.to_owned()), None)),
            _ => {}
        }
        let symbols = found.into_iter().filter_map(|(function, location)| {
            let function = demangle(&function?);
            let place = location.map(|(file, _)| {
                &*places.entry(file).or_insert_with(|| resolved.paths.place(file))
            });
            let (file, line) =
                (place.map(|place| place.shown.as_str()), location.and_then(|(_, line)| line));
            Some(Symbol {
                text: Frame { function: &function, file, line }.to_text(),
                role: role::of(&function, place),
            })
        });
        resolved.symbols.insert(offset, symbols.collect());
        progress();
    }
    Some(())
}

/// A function's name as DWARF has it, and its file and line.
type Inlined<'a> = (Option<String>, Option<(&'a str, Option<u32>)>);

/// The functions at an address, innermost first.
pub(super) fn inlined_at(dwarf: &addr2line::Loader, address: u64) -> Vec<Inlined<'_>> {
    let Ok(mut frames) = dwarf.find_frames(address) else { return Vec::new() };
    let mut found = Vec::new();
    while let Ok(Some(frame)) = frames.next() {
        let function =
            frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned()));
        found.push((function, frame.location.and_then(|at| Some((at.file?, at.line)))));
    }
    found
}

/// The function that holds each of the sorted addresses. The nearest one would be a wrong name.
fn symbol_names<'a>(elf: &object::File<'a>, addresses: &[u64]) -> Vec<Option<&'a str>> {
    let mut names = vec![None; addresses.len()];
    for symbol in elf
        .dynamic_symbols()
        .chain(elf.symbols())
        .filter(|symbol| symbol.kind() == SymbolKind::Text)
    {
        let first = addresses.partition_point(|&address| address < symbol.address());
        let inside = addresses[first..]
            .iter()
            .take_while(|&&address| address - symbol.address() < symbol.size());
        for name in &mut names[first..first + inside.count()] {
            *name = symbol.name().ok();
        }
    }
    names
}

fn is_mangled(name: &str) -> bool {
    name.starts_with("_ZN") || name.starts_with("_R")
}

/// Evens out two differences between the manglings. Legacy spells the arrow of a function type
/// `.>`, and v0 names a trait's default method (tag `Y`) after each type that uses it.
pub(super) fn demangle(name: &str) -> String {
    let text = format!("{:#}", rustc_demangle::demangle(name)).replace(") .> ", ") -> ");
    let mut path = name.strip_prefix("_R").unwrap_or_default();
    while let Some(inner) = path.strip_prefix('I').or_else(|| path.strip_prefix('N')?.get(1..)) {
        path = inner;
    }
    let default_method = || {
        let (qualified, method) = split_outside_brackets(&text, "::")?;
        let (_, name) =
            split_outside_brackets(qualified.strip_prefix('<')?.strip_suffix('>')?, " as ")?;
        Some(format!("{name}::{method}"))
    };
    path.starts_with('Y').then(default_method).flatten().unwrap_or(text)
}

fn paths(elf: &object::File<'_>) -> Paths {
    let section =
        |name: &str| elf.section_by_name(name).and_then(|section| section.uncompressed_data().ok());
    let comment = section(".comment").unwrap_or_default();
    let comment = String::from_utf8_lossy(&comment);
    let version = comment.split_once("rustc version ").and_then(|(_, rest)| rest.split(' ').next());
    let sections = gimli::DwarfSections::load(|id| {
        Ok::<Cow<'_, [u8]>, ()>(section(id.name()).unwrap_or_default())
    });
    Paths {
        workspace: sections.ok().and_then(|sections| workspace(&sections)),
        toolchain_version: version.map(str::to_owned),
    }
}

/// Cargo compiles a workspace's own crates from its root by relative paths, and others by
/// absolute ones. Split DWARF leaves the names out, and there the program's units come first.
fn workspace(sections: &gimli::DwarfSections<Cow<'_, [u8]>>) -> Option<PathBuf> {
    let dwarf =
        sections.borrow(|bytes| gimli::EndianSlice::new(bytes, gimli::NativeEndian::default()));
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let Ok(unit) = dwarf.unit(header) else { continue };
        let Some(folder) = unit.comp_dir.map(|folder| folder.to_string_lossy()) else { continue };
        let is_own = match unit.name.map(|name| name.to_string_lossy()) {
            Some(name) => {
                name.contains("/@/") && (!name.starts_with('/') || name.contains("rustdoctest"))
            }
            None => !folder.contains("/registry/src/"),
        };
        if is_own && !folder.starts_with("/rustc/") && !folder.starts_with("/rust/deps") {
            return Some(folder.into_owned().into());
        }
    }
    None
}
