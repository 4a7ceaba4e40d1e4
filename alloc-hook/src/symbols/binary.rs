//! Looking addresses up in one ELF file: names in its symbol table, places in its DWARF.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::flaw::{Flaw, OWN_ALLOCATORS};
use super::inlined::{DebugInfo, Inlined, Slice};
use super::names::{self, Declarations, Mangling};
use super::role::{self, Role, entry_section};
use super::source::{Paths, TestCode, Workspace};
use super::{Impls, Resolved, Symbol, evidence, programs};
use crate::format::frame::{EXTERNAL, Frame, is_c_runtime_library, library_name};
use crate::format::function::has_arguments;
use crate::format::journal::Module;

/// An export of the preload library, and of nothing else.
const PRELOAD_MARK: &str = "retry_coverage_1_leave";

const ADDRESSES_PER_SWEEP: usize = 1024;

pub(super) fn resolve(
    module: &Module,
    spares: &[PathBuf],
    test_code: &TestCode,
    resolved: &mut Resolved,
    progress: &mut dyn FnMut(),
) {
    let path = Path::new(&module.path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_c_runtime = is_c_runtime_library(library_name(&name));
    // Such a library can be the one that allocated only if `malloc` is recorded.
    if is_c_runtime && resolved.root.is_none() {
        return resolved.symbols.keys().for_each(|_| progress());
    }
    let mut candidates = std::iter::once(path).chain(spares.iter().map(PathBuf::as_path));
    let found = candidates.find_map(|path| Some((path, map_if_same(path, module)?)));
    match found.as_ref().and_then(|(path, bytes)| Some((path, object::File::parse(&**bytes).ok()?)))
    {
        Some((_, elf)) if is_c_runtime => {
            look_up_exports(&elf, Some(library_name(&name)), resolved)
        }
        Some((_, elf)) if elf.dynamic_symbols().any(is_preload_mark) => {
            look_up_exports(&elf, None, resolved);
        }
        Some((readable, elf)) => {
            let mut done = 0_usize;
            look_up(path, readable, &elf, test_code, resolved, &mut || {
                if done.is_multiple_of(ADDRESSES_PER_SWEEP) {
                    found.iter().for_each(|(_, bytes)| sweep(bytes));
                }
                done += 1;
                progress();
            });
        }
        None if is_c_runtime => {}
        None => resolved.flaw = Some(Flaw::Changed),
    }
    let nameless =
        resolved.symbols.iter_mut().filter(|(_, found)| found.is_empty() && !is_c_runtime);
    for (offset, symbols) in nameless {
        symbols.push(Symbol::without_place(&format!("{name}+{offset:#x}")));
    }
}

/// Lets go of the pages that were read so far. Most of a large binary would otherwise be resident.
#[cfg_attr(not(unix), expect(unused_variables))]
fn sweep(file: &Mmap) {
    // SAFETY: the mapping is of a file and read-only, so its pages come back with the same bytes.
    #[cfg(unix)]
    let _ = unsafe { file.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
}

fn is_preload_mark(symbol: object::Symbol<'_, '_>) -> bool {
    symbol.is_definition() && symbol.name() == Ok(PRELOAD_MARK)
}

/// Whether a file is the toolchain's shared std.
fn is_std(elf: &object::File<'_>) -> bool {
    elf.dynamic_symbols()
        .any(|it| it.name().is_ok_and(|name| name.starts_with("rust_metadata_std_")))
}

/// `None` unless `path` holds the module.
fn map_if_same(path: &Path, module: &Module) -> Option<Mmap> {
    path.metadata().ok()?.is_file().then_some(())?;
    // SAFETY: linkers replace a binary by a new file, and leave the old one's bytes alone.
    let bytes = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
    // The recorder also uses the stand-in when the file has a build id that is not loaded.
    let is_same = object::File::parse(&*bytes).ok()?.build_id().ok()? == Some(&module.build_id)
        || Module::stand_in_for_build_id(path) == module.build_id;
    is_same.then_some(bytes)
}

/// The sorted offsets of a module's return addresses, and the address of the call before each,
/// which may be the last instruction of a function.
fn offsets_and_calls(resolved: &Resolved) -> (Vec<u64>, Vec<u64>) {
    let offsets = BTreeSet::from_iter(resolved.symbols.keys().copied());
    offsets.into_iter().map(|offset| (offset, offset.saturating_sub(1))).unzip()
}

/// For a library of the C runtime, or for `None` the preload library. Only what they export is
/// ever shown, as the call that allocated.
fn look_up_exports(elf: &object::File<'_>, library: Option<&str>, resolved: &mut Resolved) {
    let (offsets, calls) = offsets_and_calls(resolved);
    let file = format!("{EXTERNAL}/{}", library.unwrap_or("libc"));
    for (offset, name) in offsets.into_iter().zip(symbol_names(elf.dynamic_symbols(), &calls)) {
        let name = name.and_then(names::demangle);
        let role = match (library, &name) {
            (Some(_), Some(_)) => Role::CRuntime,
            (Some(_), None) => continue,
            (None, Some(name)) if !name.starts_with("retry_coverage_") => Role::Malloc,
            (None, _) => Role::RecorderEntry,
        };
        let frame =
            Frame { function: name.as_deref().unwrap_or(""), file: Some(&file), line: None };
        resolved.symbols.insert(offset, vec![Symbol::new(frame, role, false)]);
    }
}

/// The module ran from `path`, and `readable` holds it now.
fn look_up(
    path: &Path,
    readable: &Path,
    elf: &object::File<'_>,
    test_code: &TestCode,
    resolved: &mut Resolved,
    progress: &mut dyn FnMut(),
) {
    let section = |id: gimli::SectionId| Ok::<_, ()>(section(elf, id.name()));
    let sections = gimli::DwarfSections::load(section).unwrap_or_default();
    let borrow = || sections.borrow(|it| Slice::new(it, gimli::NativeEndian::default()));
    let units = borrow();
    let (compiled_in, crate_roots) = workspace(&units);
    let crate_root = crate_roots.first().filter(|it| it.is_relative()).map(PathBuf::as_path);
    let workspace = compiled_in.map(|folder| Workspace::find(&folder, crate_root, path));
    let (rustc, root) = (rustc_version(elf), resolved.root.clone());
    // Without `--preload` a module is recorded because it was linked with us, or calls what was.
    let is_native = (root.is_some() || resolved.is_host) && rustc.is_none();
    let is_installed = workspace.is_none()
        && root.as_ref().map_or(is_native, |root| {
            !programs::holds(root, path)
                && (is_native || programs::is_installed(path) || is_std(elf))
        });
    let dwarf = DebugInfo::new(borrow(), readable);
    // No profile gives a doctest debug info, and the library that it calls has its own.
    let is_doctest = path.to_string_lossy().contains("rustdoctest");
    resolved.flaw = match is_native || is_doctest || workspace.is_some() && dwarf.is_some() {
        _ if is_installed => None,
        _ if elf.symbol_table().is_none() => Some(Flaw::Stripped),
        false => Some(Flaw::NoLineTables),
        true => None,
    };
    resolved.paths = Paths::new(workspace, root, rustc);

    let (offsets, calls) = offsets_and_calls(resolved);
    let symbols = symbol_names(elf.dynamic_symbols().chain(elf.symbols()), &calls);
    let entries = elf.section_by_name(entry_section!());
    let entries = entries.map_or(0..0, |it| it.address()..it.address() + it.size());
    let library = path.file_name().unwrap_or_default().to_string_lossy();
    let library = is_installed.then(|| format!("{EXTERNAL}/{}", library_name(&library)));
    let (mut places, mut declarations, impls) = (HashMap::default(), None, Impls::default());
    for ((offset, &call), symbol) in offsets.into_iter().zip(&calls).zip(symbols) {
        let mut found = dwarf.as_ref().map(|dwarf| dwarf.inlined_at(call)).unwrap_or_default();
        if found.is_empty() {
            found.push(Inlined::default());
        }
        // With line tables only, DWARF has bare names. The symbol table has the outermost in full.
        if let Some((outermost, symbol)) = found.last_mut().zip(symbol) {
            outermost.take_name_from(symbol);
        }
        let symbols = found.into_iter().filter_map(|Inlined { name, entry, location }| {
            let (name, has_cpp) = (name?, resolved.root.is_some());
            let mangling = names::mangling(&name);
            let declared = entry.filter(|_| mangling == Mangling::None && has_cpp).and_then(|it| {
                declarations.get_or_insert_with(|| Declarations::new(&units)).name(call, it, &name)
            });
            let is_native = is_native || declared.is_some() || mangling == Mangling::Cpp;
            let function = declared.or_else(|| names::demangle(&name)).unwrap_or(name);
            let place = location.map(|(file, _)| {
                &*places.entry(file).or_insert_with(|| resolved.paths.place(file))
            });
            let role = match is_native {
                true => role::of_c(&function),
                false => role::of(&function, place, entries.contains(&call)),
            };
            let line = location.and_then(|(_, line)| line);
            let is_test = matches!(role, Role::Program | Role::Harness)
                && test_code.holds(&function, place, line);
            let unplaced = library.as_deref().filter(|_| role == Role::Program);
            let file = place.map(|place| place.shown.as_str()).or(unplaced);
            let symbol = Symbol::new(Frame { function: &function, file, line }, role, is_test);
            let impl_header = place.zip(line).filter(|_| role == Role::Program);
            let impl_header = impl_header.and_then(|(place, line)| impls.header(place, line));
            Some(Symbol { may_hide_std: place.is_none() && !is_native, impl_header, ..symbol })
        });
        resolved.symbols.insert(offset, symbols.collect());
        progress();
    }
    // A plain header serves only to tell an inlined function, whose name is bare, from its namesakes.
    let is_inlined = |it: &Symbol| {
        it.role == Role::Program
            && it.has_file
            && it.package.is_none()
            && !Frame::parse(&it.text).function.contains("::")
    };
    if !resolved.symbols.values().flatten().any(is_inlined) {
        for symbol in resolved.symbols.values_mut().flatten() {
            symbol.impl_header.take_if(|header| !has_arguments(header));
        }
    }
    let roots = crate_roots.iter().map(|file| resolved.paths.place(&file.to_string_lossy()));
    let files =
        Vec::from_iter(roots.chain(places.into_values()).filter_map(|it| Some(it.source?.file)));
    let mut frames = resolved.symbols.values().flatten();
    if is_native && !is_installed && frames.any(|it| it.role == Role::Program && !it.has_file) {
        resolved.flaw = resolved.flaw.or(Some(Flaw::BuiltWithoutG));
    }
    let reports_itself = calls.iter().any(|call| entries.contains(call));
    if resolved.root.is_some() && (!is_installed || !files.is_empty()) && !reports_itself {
        let mut names = elf
            .symbols()
            .chain(elf.dynamic_symbols())
            .filter(|it| !it.is_weak())
            .filter_map(|it| it.name().ok());
        if names.any(|name| OWN_ALLOCATORS.contains(&name)) {
            resolved.flaw = Some(Flaw::OwnAllocator);
        }
    }
    if let Some(workspace) = resolved.paths.root() {
        resolved.sources = evidence::sources(workspace, &files);
    }
}

/// The function that holds each of the sorted addresses. The nearest one would be a wrong name.
fn symbol_names<'a: 'b, 'b>(
    symbols: impl Iterator<Item = object::Symbol<'a, 'b>>,
    addresses: &[u64],
) -> Vec<Option<&'a str>> {
    let mut names = vec![None; addresses.len()];
    // A function may have several names, as `strdup` is also `__strdup`.
    let obscurity =
        |name: &str| (name.starts_with("__"), name.starts_with("_IO_"), name.ends_with("64"));
    for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let first = addresses.partition_point(|&address| address < symbol.address());
        let inside = addresses[first..]
            .iter()
            .take_while(|&&address| address - symbol.address() < symbol.size());
        for known in &mut names[first..first + inside.count()] {
            let name = symbol.name().ok().map(names::without_suffix);
            *known = name.into_iter().chain(*known).min_by_key(|name| obscurity(name));
        }
    }
    names
}

fn section<'a>(elf: &object::File<'a>, name: &str) -> Cow<'a, [u8]> {
    elf.section_by_name(name).and_then(|it| it.uncompressed_data().ok()).unwrap_or_default()
}

/// `None` for a file that holds no Rust.
fn rustc_version(elf: &object::File<'_>) -> Option<String> {
    let comment = section(elf, ".comment");
    let comment = String::from_utf8_lossy(&comment);
    Some(comment.split_once("rustc version ")?.1.split(' ').next()?.to_owned())
}

/// Where the compiler ran, and the root files of the crates that it compiled there, in link order.
///
/// Cargo compiles a workspace's own crates from its root by relative paths, and others by
/// absolute ones. Split DWARF leaves the names out, and there the program's units come first.
fn workspace(dwarf: &gimli::Dwarf<Slice<'_>>) -> (Option<PathBuf>, Vec<PathBuf>) {
    let (mut workspace, mut roots, mut headers) = (None, Vec::new(), dwarf.units());
    let mut first_folder = None;
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = dwarf.unit(header) else { continue };
        let folder = unit.comp_dir.map(|folder| folder.to_string_lossy()).unwrap_or_default();
        let name = unit.name.map(|name| name.to_string_lossy());
        if name.as_ref().is_some_and(|name| name.contains("/@/")) {
            first_folder.get_or_insert_with(|| PathBuf::from(&*folder));
        }
        let is_own = match &name {
            Some(name) => {
                name.contains("/@/") && (!name.starts_with('/') || name.contains("rustdoctest"))
            }
            None => !folder.is_empty() && !folder.contains("/registry/src/"),
        };
        if is_own && !folder.starts_with("/rustc/") && !folder.starts_with("/rust/deps") {
            let is_same = *workspace.get_or_insert_with(|| PathBuf::from(&*folder)) == *folder;
            let root = name.as_ref().and_then(|name| name.split("/@/").next()).map(PathBuf::from);
            let is_new = |root: &PathBuf| is_same && !roots.contains(root);
            roots.extend(root.filter(is_new));
        }
    }
    (workspace.or_else(|| Workspace::named_by(&first_folder?)), roots)
}
