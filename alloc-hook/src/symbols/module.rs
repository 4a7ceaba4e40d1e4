//! Resolving the addresses that journals have in one module.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSymbol};

use super::binary::Binary;
use super::defect::{Defect, OWN_ALLOCATORS};
use super::elf::{self, Code, Destination, Files, Function};
use super::names;
use super::paths::Paths;
use super::role::Role;
use super::symbol::Symbol;
use crate::format::frame::{ALLOCATOR, EXTERNAL, Frame, is_c_runtime_library, library_name};
use crate::format::journal::Module;
use crate::format::{allocators, programs};

/// An export of the preload library, and of nothing else.
const PRELOAD_MARK: &str = "retry_coverage_1_leave";

const ADDRESSES_PER_RELEASE: usize = 1024;

/// The frame inside another, as that one's module sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Callee {
    /// With its return address.
    Local(u64),
    Elsewhere,
}

/// How a module came to be in a journal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub module: Module,
    /// The executable, or the library that holds a linked recorder.
    pub is_program: bool,
    /// The project's folder, if the preload library recorded the process.
    pub project: Option<PathBuf>,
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
    pub paths: Paths,
    pub build_folder: Option<PathBuf>,
    /// Whether it came with the system or with a package, and so holds no site.
    pub is_installed: bool,
}

impl Use {
    fn path(&self) -> &Path {
        self.module.path.as_ref()
    }

    fn library(&self) -> String {
        library_name(&self.path().file_name().unwrap_or_default().to_string_lossy()).to_owned()
    }

    /// `spares` are tried if the module's own path no longer holds it.
    fn read<'a>(&self, spares: &[PathBuf], files: &'a Files) -> Option<object::File<'a>> {
        let build_id = &self.module.build_id;
        let mut candidates =
            std::iter::once(self.path()).chain(spares.iter().map(PathBuf::as_path));
        let found = candidates.find_map(|path| {
            let bytes = elf::map(path)?;
            // The recorder also uses the stand-in when the file has a build id that is not loaded.
            let is_same = object::File::parse(&*bytes).ok()?.build_id().ok()? == Some(build_id)
                || Module::stand_in_for_build_id(path) == *build_id;
            is_same.then_some(bytes)
        });
        object::File::parse(files.keep_mapped(found?)).ok()
    }

    /// Also says whether the module is installed.
    fn open<'a>(&self, elf: object::File<'a>, files: &'a Files) -> (Binary<'a>, bool) {
        let (path, project) = (self.path(), self.project.as_deref());
        let mut binary = Binary::open(elf, path, files);
        let is_built_here = project.is_some_and(|project| programs::holds(project, path))
            || binary.build_folder.as_ref().is_some_and(|it| self.is_program || it.is_dir());
        let is_in_system = programs::is_installed(path);
        let is_own_rust = self.is_program && binary.has_rust && !is_in_system;
        let is_installed = !is_built_here && !is_own_rust;
        binary.paths.is_foreign = is_installed && (!self.is_program || is_in_system);
        binary.default_file = is_installed.then(|| format!("{EXTERNAL}/{}", self.library()));
        if self.is_program {
            let cargo = binary
                .build_folder
                .as_deref()
                .filter(|_| binary.has_rust_main || project.is_none());
            binary.paths.root = cargo.or(project).map(Path::to_owned);
        }
        (binary, is_installed)
    }

    pub fn resolve(&self, spares: &[PathBuf], resolved: &mut Resolved, progress: &mut dyn FnMut()) {
        let (files, library) = (Files::default(), self.library());
        let is_c_runtime = is_c_runtime_library(&library);
        resolved.is_installed = true;
        // Such a library can be the one that allocated only if `malloc` is recorded.
        if is_c_runtime && self.project.is_none() {
            return resolved.symbols.keys().for_each(|_| progress());
        }
        match self.read(spares, &files) {
            Some(elf) if is_c_runtime => look_up_exports(&elf, Some(&library), resolved),
            Some(elf) if exports(&elf, PRELOAD_MARK).is_some() => {
                look_up_exports(&elf, None, resolved)
            }
            Some(elf) => {
                let (binary, mut done);
                ((binary, resolved.is_installed), done) = (self.open(elf, &files), 0_usize);
                look_up(&binary, resolved, &mut || {
                    if done.is_multiple_of(ADDRESSES_PER_RELEASE) {
                        files.release_pages();
                    }
                    done += 1;
                    progress();
                });
                resolved.defect = self.defect(&binary, resolved);
                (resolved.paths, resolved.build_folder) = (binary.paths, binary.build_folder);
            }
            None if is_c_runtime => {}
            None => resolved.defect = Some(Defect::Changed),
        }
        let name = self.path().file_name().unwrap_or_default().display();
        for (offset, symbols) in &mut resolved.symbols {
            if symbols.is_empty() && !is_c_runtime {
                symbols.push(Symbol::without_place(&format!("{name}+{offset:#x}")));
            }
        }
    }

    fn defect(&self, binary: &Binary<'_>, resolved: &Resolved) -> Option<Defect> {
        let (elf, symbols) = (binary.with_symbols(), || resolved.symbols.values().flatten());
        let unplaced = || symbols().filter(|it| it.role == Role::Program && !it.has_file);
        let has_own_allocator = || {
            let entries = LazyCell::new(|| patched_entries(binary));
            let is_patched = |it: &object::Symbol<'_, '_>| {
                allocators::CAN_PATCH && (it.is_undefined() || entries.contains_key(&it.address()))
            };
            let mut strong = elf.symbols().chain(elf.dynamic_symbols()).filter(|it| !it.is_weak());
            strong.any(|it| {
                OWN_ALLOCATORS.contains(&it.name().unwrap_or_default()) && !is_patched(&it)
            })
        };
        let reports_itself = symbols().any(|it| it.role == Role::RecorderEntry);
        let has_project_code = !resolved.is_installed
            || symbols().any(|it| it.role == Role::Program && it.package.is_none());
        // No profile gives a doctest debug info, and the library that it calls has its own.
        let is_doctest = self.module.path.contains("rustdoctest");
        let needs_rust_lines = binary.has_rust_main || unplaced().any(|it| it.may_hide_std);
        match () {
            () if self.project.is_some()
                && has_project_code
                && !reports_itself
                && has_own_allocator() =>
            {
                Some(Defect::OwnAllocator)
            }
            () if resolved.is_installed && binary.entries.is_empty() => None,
            () if elf.symbol_table().is_none() => {
                Some(Defect::Stripped(!binary.entries.is_empty()))
            }
            () if is_doctest => None,
            () if needs_rust_lines && binary.build_folder.is_none() => Some(Defect::NoLineTables),
            () if binary.has_rust_main => None,
            () => unplaced().any(|it| !it.may_hide_std).then_some(Defect::BuiltWithoutG),
        }
    }

    /// The symbols of those of `names` that the module exports, each at its jump into another module.
    pub fn exported_jumps(&self, spares: &[PathBuf], names: &[&str]) -> Vec<(String, Vec<Symbol>)> {
        let files = Files::default();
        let Some(elf) = self.read(spares, &files) else { return Vec::new() };
        let functions = Vec::from_iter(names.iter().filter_map(|name| exports(&elf, name)));
        let Some((binary, false)) = (!functions.is_empty()).then(|| self.open(elf, &files)) else {
            return Vec::new();
        };
        let code = Code::of(&binary.elf);
        let entries = patched_entries(&binary);
        let symbols = |it: &Function<'_>| match entries.contains_key(&it.code.start) {
            true => (it.name.to_owned(), as_entry(it)),
            false => (it.name.to_owned(), at_jump(&binary, &code, it, None)),
        };
        functions.iter().map(symbols).collect()
    }
}

fn patched_entries<'a>(binary: &Binary<'a>) -> allocators::Entries<'a> {
    let functions = elf::functions(binary.with_symbols(), false, allocators::is_possible);
    allocators::among(functions.map(|it| (it.name.as_bytes(), it.code)))
}

/// The entry of a patched allocator leaves no frame. It stands in a stack as `malloc` does.
fn as_entry(function: &Function<'_>) -> Vec<Symbol> {
    let (name, file) = (names::demangle(function.name), format!("{EXTERNAL}/{ALLOCATOR}"));
    let function = name.as_deref().unwrap_or(function.name);
    vec![Symbol::new(Frame { function, file: Some(&file), line: None }, Role::Malloc)]
}

fn exports<'a>(elf: &object::File<'a>, name: &str) -> Option<Function<'a>> {
    elf::functions(elf, true, |symbol| symbol == name.as_bytes()).next()
}

/// For a library of the C runtime, or for `None` the preload library. Only what they export is
/// ever shown, as the call that allocated.
fn look_up_exports(elf: &object::File<'_>, library: Option<&str>, resolved: &mut Resolved) {
    let calls = BTreeSet::from_iter(resolved.symbols.keys().map(|it| it.saturating_sub(1)));
    let (calls, file) =
        (Vec::from_iter(calls), format!("{EXTERNAL}/{}", library.unwrap_or("libc")));
    for (call, function) in calls.iter().zip(elf::functions_at(elf, true, &calls)) {
        resolved.functions.extend(function.as_ref().map(|it| (call + 1, it.name.to_owned())));
        let name = function.and_then(|it| names::demangle(it.name));
        let role = match (library, &name) {
            (Some(_), Some(_)) => Role::CRuntime,
            (Some(_), None) => continue,
            (None, Some(name)) if !name.starts_with("retry_coverage_") => Role::Malloc,
            (None, _) => Role::Preload,
        };
        let frame =
            Frame { function: name.as_deref().unwrap_or(""), file: Some(&file), line: None };
        resolved.symbols.insert(call + 1, vec![Symbol::new(frame, role)]);
    }
}

fn look_up(binary: &Binary<'_>, resolved: &mut Resolved, progress: &mut dyn FnMut()) {
    let code = Code::of(&binary.elf);
    let offsets = BTreeSet::from_iter(resolved.symbols.keys().copied());
    let called =
        HashMap::from_iter(offsets.iter().filter_map(|&it| Some((it, code.called_before(it)?))));
    let starts = called.values().filter_map(|it| match it {
        Destination::Local(start) => Some(*start),
        Destination::Imported(_) => None,
    });
    // The call may be the last instruction of a function, so its return address may lie in the next.
    let call_before = |offset: u64| offset.saturating_sub(1);
    let addresses = BTreeSet::from_iter(offsets.iter().copied().map(call_before).chain(starts));
    let addresses = Vec::from_iter(addresses);
    let functions = elf::functions_at(binary.with_symbols(), false, &addresses);
    let function_at = |address| functions[addresses.binary_search(&address).ok()?].as_ref();
    for &offset in &offsets {
        let function = function_at(call_before(offset));
        resolved.symbols.insert(offset, binary.symbols_at(call_before(offset), function));
        resolved.functions.extend(function.map(|it| (offset, it.name.to_owned())));
        progress();
    }
    let entries = LazyCell::new(|| patched_entries(binary));
    for &(offset, callee) in &resolved.calls {
        let (start, inner) = match (called.get(&offset), callee) {
            (None, _) => continue,
            (Some(Destination::Imported(name)), _) => {
                resolved.imports.insert(offset, (*name).to_owned());
                continue;
            }
            (Some(&Destination::Local(start)), Callee::Elsewhere) => (start, None),
            (Some(&Destination::Local(start)), Callee::Local(inner)) => {
                let Some(inner) = function_at(call_before(inner)) else { continue };
                (start, Some(inner))
            }
        };
        let is_missing = |it: &&Function<'_>| {
            it.code.start == start
                && inner.is_none_or(|inner| inner.name != it.name && inner.code != it.code)
        };
        if let Some(function) = function_at(start).filter(is_missing) {
            let symbols = match inner {
                None if entries.contains_key(&start) => as_entry(function),
                _ => at_jump(binary, &code, function, inner),
            };
            resolved.jumped_from.insert((offset, callee), symbols);
        }
    }
}

/// The symbols at a function's jump to `inner`, or for `None` into another module. If there is not
/// just one such jump, they are those of the function's first line.
fn at_jump(
    binary: &Binary<'_>,
    code: &Code<'_, '_>,
    function: &Function<'_>,
    inner: Option<&Function<'_>>,
) -> Vec<Symbol> {
    let mut jumps = code.jumps_out_of(function.code.clone()).filter(|(_, to)| match (to, inner) {
        (Destination::Local(start), Some(inner)) => *start == inner.code.start,
        (Destination::Imported(_), None) => true,
        _ => false,
    });
    if let (Some((jump, _)), None) = (jumps.next(), jumps.next()) {
        return binary.symbols_at(jump, Some(function));
    }
    let whole = binary.symbols_at(function.code.start, Some(function)).pop();
    Vec::from_iter(whole.map(|it| Symbol { may_hide_std: true, ..it }))
}
