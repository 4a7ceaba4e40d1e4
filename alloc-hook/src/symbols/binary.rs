//! One executable or library, open for looking up the symbols at its addresses.

use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use memchr::memmem;
use object::{Object, ObjectSection};

use super::elf::{self, DebugInfo, Exceptions, Files, Function, Inlined, RustBuild, Units};
use super::names::{self, Declarations, Mangling};
use super::paths::{Paths, Place};
use super::role::{self, OUR_PATHS, Role};
use super::symbol::Symbol;
use crate::format::entry_section;
use crate::format::frame::Frame;

/// How each mangling spells `std::rt::lang_start`, which is compiled into the crate that has `main`.
const RUST_START: &str = "3std2rt10lang_start";

pub struct Binary<'a> {
    pub elf: object::File<'a>,
    /// The file with its debug info, if that is another.
    separate: Option<object::File<'a>>,
    pub paths: Paths,
    /// Where the compiler ran for its own Rust crates.
    pub build_folder: Option<PathBuf>,
    pub has_rust: bool,
    /// Whether its C `main` is the one that rustc writes.
    pub has_rust_main: bool,
    /// What stands for the file of a function that has none.
    pub default_file: Option<String>,
    /// The entry section.
    pub entries: Range<u64>,
    dwarf: Option<DebugInfo<'a>>,
    units: Units,
    declarations: RefCell<Declarations>,
    places: RefCell<HashMap<String, Place>>,
}

impl<'a> Binary<'a> {
    /// `path` is where it ran from.
    pub fn open(elf: object::File<'a>, path: &Path, files: &'a Files) -> Self {
        let separate = elf::debug_file(&elf, path, files);
        let sections = elf::sections(separate.as_ref().unwrap_or(&elf), path, files);
        let RustBuild { folder, toolchain, version } = RustBuild::of(&sections);
        let bytes = |name| {
            let mut both = [&elf].into_iter().chain(&separate);
            both.find_map(|it| it.section_by_name(name)?.data().ok()).unwrap_or_default()
        };
        let version =
            version.or_else(|| RustBuild::version_in(&String::from_utf8_lossy(bytes(".comment"))));
        let has_symbol = |part: &str| memmem::find(bytes(".strtab"), part.as_bytes()).is_some();
        let entries = elf.section_by_name(entry_section!());
        let mut binary = Self {
            has_rust_main: has_symbol(RUST_START),
            has_rust: version.is_some() || has_symbol("rust_begin_unwind"),
            paths: Paths { toolchain, toolchain_version: version, ..Paths::default() },
            build_folder: folder,
            default_file: None,
            entries: entries.map_or(0..0, |it| it.address()..it.address() + it.size()),
            dwarf: DebugInfo::new(sections, path, files),
            units: Units::default(),
            declarations: RefCell::default(),
            places: RefCell::default(),
            elf,
            separate,
        };
        binary.paths.ours = binary.our_source();
        binary.build_folder = binary.build_folder.take().or_else(|| binary.folder_of_main());
        binary
    }

    /// Whether all that was looked up so far came from this one file.
    pub fn is_self_contained(&self) -> bool {
        let has = |name| self.elf.section_by_name(name).is_some();
        has(".debug_info")
            && !has(".gnu_debugaltlink")
            && !self.dwarf.as_ref().is_some_and(|it| it.is_split.get())
    }

    /// The file with its symbol table, if any has one.
    pub fn with_symbols(&self) -> &object::File<'a> {
        self.separate.as_ref().filter(|_| self.elf.symbol_table().is_none()).unwrap_or(&self.elf)
    }

    /// Cargo compiles a member that lies outside its workspace in the member's own folder, as it does
    /// a dependency.
    fn folder_of_main(&self) -> Option<PathBuf> {
        let (finder, dwarf) = (memmem::Finder::new(RUST_START), self.dwarf.as_ref()?);
        let mut starts =
            elf::functions(self.with_symbols(), false, |name| finder.find(name).is_some());
        let unit = self
            .has_rust_main
            .then(|| starts.next())
            .flatten()
            .and_then(|it| dwarf.unit_at(it.code.start))?;
        Some(PathBuf::from(&*unit.comp_dir?.to_string_lossy()))
    }

    /// The `src` folder of this library, which is where the debug info puts any of its functions.
    fn our_source(&self) -> Option<PathBuf> {
        let name = env!("CARGO_CRATE_NAME");
        let mangled = format!("{}{name}", name.len());
        let (finder, dwarf) = (memmem::Finder::new(&mangled), self.dwarf.as_ref()?);
        finder.find(self.with_symbols().section_by_name(".strtab")?.data().ok()?)?;
        let ours = elf::functions(self.with_symbols(), false, |name| finder.find(name).is_some());
        let mut ours =
            ours.filter(|it| names::demangle(it.name).is_some_and(|it| it.starts_with(OUR_PATHS)));
        ours.find_map(|function| {
            let file = dwarf.inlined_at(function.code.start).last()?.file?;
            let folder = Path::new(file).ancestors().find(|it| it.ends_with("src"))?;
            // One of std's macros may have written the function.
            (self.paths.place(file).home == super::paths::Home::Other).then(|| folder.to_owned())
        })
    }

    fn place(&self, file: &str) -> Place {
        let mut known = self.places.borrow_mut();
        known.get(file).cloned().unwrap_or_else(|| {
            known.entry(file.to_owned()).insert_entry(self.paths.place(file)).get().clone()
        })
    }

    /// The functions at an instruction, innermost first. `function` is the symbol that holds it.
    pub fn symbols_at(&self, address: u64, function: Option<&Function<'_>>) -> Vec<Symbol> {
        let dwarf = self.dwarf.as_ref();
        let mut found = dwarf.map(|dwarf| dwarf.inlined_at(address)).unwrap_or_default();
        if found.is_empty() {
            found.push(Inlined::default());
        }
        // With line tables only, DWARF has bare names. The symbol table has the outermost in full.
        if let Some((outermost, function)) = found.last_mut().zip(function)
            && names::says_more(function.name, outermost.name.as_deref())
        {
            outermost.name = Some(function.name.to_owned());
        }
        let unit = dwarf.and_then(|dwarf| dwarf.unit_at(address));
        let facts = unit.map(|unit| self.units.facts(unit, &self.elf));
        let symbol = |Inlined { name, entry, file, line }: Inlined<'_>| {
            let name = name?;
            let mangling = names::mangling(&name);
            let is_rust = match mangling {
                Mangling::None => facts.map_or(self.has_rust_main, |it| it.is_rust),
                mangling => mangling == Mangling::Rust,
            };
            let is_unnamed_cpp = mangling == Mangling::None && facts.is_some_and(|it| it.is_cpp);
            let declared = unit.zip(entry).filter(|_| is_unnamed_cpp);
            let declared = declared
                .map(|(unit, entry)| self.declarations.borrow_mut().name(unit, entry, &name));
            let function = declared.or_else(|| names::demangle(&name)).unwrap_or(name);
            let place = file.map(|file| self.place(file));
            let role = match is_rust {
                true if function == "main" && place.is_none() => Role::Startup,
                true => role::of(&function, place.as_ref(), self.entries.contains(&address)),
                false => role::of_c(&function),
            };
            let default_file = self
                .default_file
                .as_deref()
                .filter(|_| matches!(role, Role::Program | Role::Runtime));
            let file = place.as_ref().map(|place| place.shown.as_str()).or(default_file);
            Some(Symbol {
                may_hide_std: is_rust && place.is_none(),
                exceptions: match facts {
                    Some(facts) => facts.exceptions,
                    None if mangling == Mangling::Rust => Exceptions::Off,
                    None => self.exceptions_without_unit(),
                },
                ..Symbol::new(Frame { function: &function, file, line }, role)
            })
        };
        found.into_iter().filter_map(symbol).collect()
    }

    /// Without debug info, the file is all that there is to go by, unless Rust's tables are in it too.
    fn exceptions_without_unit(&self) -> Exceptions {
        let has_tables = !self.has_rust && self.elf.section_by_name(".gcc_except_table").is_some();
        if has_tables { Exceptions::On } else { Exceptions::Unknown }
    }
}
