//! Resolving the addresses that journals have in one module.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol};

use super::binary::Binary;
use super::cache::Entry;
use super::defect::{Defect, OWN_ALLOCATORS};
use super::elf::{self, Code, Files, Function};
use super::look_up::{as_entry, at_jump, exports, look_up, look_up_exports, patched_entries};
use super::parallel::{Shares, each_in_parallel};
use super::resolved::{Facts, Resolved};
use super::role::Role;
use super::symbol::Symbol;
use crate::format::frame::{EXTERNAL, is_c_runtime_library, library_name};
use crate::format::journal::Module;
use crate::format::{allocators, programs};

/// An export of the preload library, and of nothing else.
const PRELOAD_MARK: &str = "retry_coverage_1_leave";

const ADDRESSES_PER_RELEASE: usize = 1024;
/// Each part holds its own index of the debug info.
const MOST_PARTS: usize = 8;
const LEAST_PART: usize = 1500;

/// Called for each address that is looked up.
pub(super) type Progress<'a> = dyn Fn() + Sync + 'a;

/// A smaller file is read about as quickly as its cached symbols are.
const WORTH_CACHING: usize = 2 << 20;

/// The threads and the cache that resolving may use. A recorded process uses neither.
#[derive(Default)]
pub struct Means {
    /// Beside the calling one.
    pub threads: usize,
    /// The folder of the cache.
    pub cache: Option<PathBuf>,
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

impl Use {
    fn path(&self) -> &Path {
        self.module.path.as_ref()
    }

    fn library(&self) -> String {
        library_name(&self.path().file_name().unwrap_or_default().to_string_lossy()).to_owned()
    }

    /// `spares` are tried if the module's own path no longer holds it.
    fn read<'a>(&self, spares: &[PathBuf], files: &'a Files) -> Option<&'a [u8]> {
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
        Some(files.keep_mapped(found?))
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

    pub fn resolve(
        &self,
        spares: &[PathBuf],
        resolved: &mut Resolved,
        means: &Means,
        progress: &Progress<'_>,
    ) {
        let (files, library) = (Files::default(), self.library());
        let is_c_runtime = is_c_runtime_library(&library);
        resolved.facts.is_installed = true;
        // Such a library can be the one that allocated only if `malloc` is recorded.
        if is_c_runtime && self.project.is_none() {
            return;
        }
        match self
            .read(spares, &files)
            .and_then(|bytes| Some((bytes, object::File::parse(bytes).ok()?)))
        {
            Some((_, elf)) if is_c_runtime => look_up_exports(&elf, Some(&library), resolved),
            Some((_, elf)) if exports(&elf, PRELOAD_MARK).is_some() => {
                look_up_exports(&elf, None, resolved)
            }
            Some((bytes, _)) => {
                let Self { module, is_program, project } = self;
                let cache = means.cache.as_ref().filter(|_| bytes.len() >= WORTH_CACHING);
                let entry = cache.and_then(|it| {
                    Entry::of(
                        it,
                        (&module.path, is_program, project),
                        (&module.build_id, bytes.len()),
                    )
                });
                let loaded = entry.as_ref().and_then(Entry::load);
                let (is_loaded, mut known) = (loaded.is_some(), loaded.unwrap_or_default());
                let (offsets, calls) = resolved.missing_from(&known);
                if !is_loaded || !offsets.is_empty() || !calls.is_empty() {
                    let most = (means.threads + 1).min(MOST_PARTS);
                    let shares = Shares::new(&offsets, most, LEAST_PART);
                    let mut parts = Vec::from_iter(shares.workers().map(|_| Resolved::default()));
                    // Following any call takes a pass over the relocations, so one part has them all.
                    parts[0].calls = calls;
                    let are_lasting = each_in_parallel(
                        parts.iter_mut().enumerate(),
                        means.threads,
                        |(at, it)| {
                            let is_first = at == 0 && !is_loaded;
                            self.look_up(bytes, &files, (&shares, at), it, is_first, progress)
                        },
                    );
                    parts.into_iter().for_each(|part| known.absorb(part));
                    entry.filter(|_| !are_lasting.contains(&None)).map(|it| it.store(&known));
                }
                resolved.answer_from(known);
                resolved.defect = self.defect(resolved);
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

    /// Only the first part ever looks for an allocator in the user's own module.
    ///
    /// `None` if the answers rest on other files too, and so may not hold in a later run.
    fn look_up(
        &self,
        bytes: &[u8],
        mapped: &Files,
        share: (&Shares<'_, u64>, usize),
        part: &mut Resolved,
        is_first: bool,
        progress: &Progress<'_>,
    ) -> Option<()> {
        let (files, mut done) = (Files::default(), 0_usize);
        let (binary, is_installed) = self.open(object::File::parse(bytes).ok()?, &files);
        let entries = LazyCell::new(|| patched_entries(&binary));
        look_up(&binary, &entries, share, part, &mut || {
            if done.is_multiple_of(ADDRESSES_PER_RELEASE) {
                [mapped, &files].into_iter().for_each(Files::release_pages);
            }
            done += 1;
            progress();
        });
        let is_patched = |it: &object::Symbol<'_, '_>| {
            allocators::CAN_PATCH && (it.is_undefined() || entries.contains_key(&it.address()))
        };
        let is_allocator = |name: &[u8]| OWN_ALLOCATORS.iter().any(|it| it.as_bytes() == name);
        let elf = binary.with_symbols();
        let mut strong = elf.symbols().chain(elf.dynamic_symbols()).filter(|it| !it.is_weak());
        let may_matter =
            if is_installed { part.symbols.values().flatten().any(is_own) } else { is_first };
        part.facts = Facts {
            paths: binary.paths.clone(),
            build_folder: binary.build_folder.clone(),
            is_installed,
            has_symbol_table: elf.symbol_table().is_some(),
            has_rust_main: binary.has_rust_main,
            links_recorder: !binary.entries.is_empty(),
            has_own_allocator: self.project.is_some()
                && may_matter
                && strong.any(|it| it.name_bytes().is_ok_and(is_allocator) && !is_patched(&it)),
        };
        let is_in_project =
            self.project.as_ref().is_some_and(|it| programs::holds(it, self.path()));
        (!is_installed && (self.is_program || is_in_project) && binary.is_self_contained())
            .then_some(())
    }

    fn defect(&self, resolved @ Resolved { facts, .. }: &Resolved) -> Option<Defect> {
        let symbols = || resolved.symbols.values().flatten();
        let unplaced = || symbols().filter(|it| it.role == Role::Program && !it.has_file);
        let reports_itself = symbols().any(|it| it.role == Role::RecorderEntry);
        // No profile gives a doctest debug info, and the library that it calls has its own.
        let is_doctest = self.module.path.contains("rustdoctest");
        let needs_rust_lines = facts.has_rust_main || unplaced().any(|it| it.may_hide_std);
        match () {
            () if facts.has_own_allocator && !reports_itself => Some(Defect::OwnAllocator),
            () if facts.is_installed && !facts.links_recorder => None,
            () if !facts.has_symbol_table => Some(Defect::Stripped(facts.links_recorder)),
            () if is_doctest => None,
            () if needs_rust_lines && facts.build_folder.is_none() => Some(Defect::NoLineTables),
            () if facts.has_rust_main => None,
            () => unplaced().any(|it| !it.may_hide_std).then_some(Defect::BuiltWithoutG),
        }
    }

    /// The symbols of those of `names` that the module exports, each at its jump into another module.
    pub fn exported_jumps(&self, spares: &[PathBuf], names: &[&str]) -> Vec<(String, Vec<Symbol>)> {
        let files = Files::default();
        let Some(elf) = self.read(spares, &files).and_then(|it| object::File::parse(it).ok())
        else {
            return Vec::new();
        };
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

fn is_own(symbol: &Symbol) -> bool {
    symbol.role == Role::Program && symbol.package.is_none()
}
