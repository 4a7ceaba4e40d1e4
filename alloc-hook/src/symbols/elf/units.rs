//! What the compilers recorded of how they built a file: languages, switches and folders.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gimli::{AttributeValue, BaseAddresses, CieOrFde, Dwarf, EhFrame, UnitRef, UnwindSection};
use object::{Object, ObjectSection};

use super::dwarf::Slice;

/// Whether code can catch a C++ exception, or clean up after one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exceptions {
    On,
    Off,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct UnitFacts {
    pub is_rust: bool,
    pub is_cpp: bool,
    pub exceptions: Exceptions,
}

/// Reads each unit's facts once.
#[derive(Default)]
pub struct Units {
    /// By the unit's address in memory.
    known: RefCell<HashMap<usize, UnitFacts>>,
    /// The sorted addresses of the functions that have exception tables.
    with_tables: OnceCell<Vec<u64>>,
}

fn root_attribute<'a>(
    unit: UnitRef<'_, Slice<'a>>,
    name: gimli::DwAt,
) -> Option<AttributeValue<Slice<'a>>> {
    unit.entries().next_dfs().ok()??.attr_value(name)
}

fn root_text(unit: UnitRef<'_, Slice<'_>>, name: gimli::DwAt) -> Option<String> {
    Some(unit.attr_string(root_attribute(unit, name)?).ok()?.to_string_lossy().into_owned())
}

impl Units {
    pub fn facts(&self, unit: UnitRef<'_, Slice<'_>>, elf: &object::File<'_>) -> UnitFacts {
        let read = || {
            let language = match root_attribute(unit, gimli::DW_AT_language) {
                Some(AttributeValue::Language(language)) => language.static_string(),
                _ => None,
            };
            let is_cpp = language.is_some_and(|name| name.contains("C_plus_plus"));
            let producer = root_text(unit, gimli::DW_AT_producer).unwrap_or_default();
            let exceptions = match by_switches(&producer) {
                _ if !is_cpp && language.is_some() => Exceptions::Off,
                Exceptions::Unknown if self.has_tables(unit, elf) => Exceptions::On,
                exceptions => exceptions,
            };
            let is_rust = language == Some("DW_LANG_Rust") || is_split_by_rustc(unit);
            UnitFacts { is_rust, is_cpp, exceptions }
        };
        *self.known.borrow_mut().entry(std::ptr::from_ref(unit.unit).addr()).or_insert_with(read)
    }

    /// Only a function that was built with exceptions has a table for them.
    fn has_table_in(&self, elf: &object::File<'_>, code: std::ops::Range<u64>) -> bool {
        let all = self.with_tables.get_or_init(|| with_tables(elf).unwrap_or_default());
        all.get(all.partition_point(|&start| start < code.start))
            .is_some_and(|it| code.contains(it))
    }

    fn has_tables(&self, unit: UnitRef<'_, Slice<'_>>, elf: &object::File<'_>) -> bool {
        let mut ranges = unit.unit_ranges().ok();
        std::iter::from_fn(|| ranges.as_mut()?.next().ok()?)
            .any(|range| range.begin > 0 && self.has_table_in(elf, range.begin..range.end))
    }
}

/// GCC lists its switches after its version. Clang lists none unless it is asked to.
fn by_switches(producer: &str) -> Exceptions {
    let mut switches = producer.split(' ').filter(|word| word.starts_with('-'));
    let has_any = switches.clone().next().is_some();
    match switches.rfind(|switch| matches!(*switch, "-fexceptions" | "-fno-exceptions")) {
        Some("-fno-exceptions") => Exceptions::Off,
        _ if has_any => Exceptions::On,
        _ => Exceptions::Unknown,
    }
}

fn with_tables(elf: &object::File<'_>) -> Option<Vec<u64>> {
    let section = elf.section_by_name(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let frames = EhFrame::new(section.data().ok()?, gimli::NativeEndian::default());
    let (mut entries, mut starts) = (frames.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(function) = entry
            && let Ok(function) = function.parse(EhFrame::cie_from_offset)
        {
            starts.extend(function.lsda().map(|_| function.initial_address()));
        }
    }
    starts.sort_unstable();
    Some(starts)
}

/// What stays in the binary of a split unit has neither a name nor a language.
fn is_split_by_rustc(unit: UnitRef<'_, Slice<'_>>) -> bool {
    let mut names = [gimli::DW_AT_GNU_dwo_name, gimli::DW_AT_dwo_name].into_iter();
    names.find_map(|name| root_text(unit, name)).is_some_and(|name| name.ends_with(".rcgu.dwo"))
}

/// What the Rust units of a file say.
#[derive(Default)]
pub struct RustBuild {
    /// The folder in which the compiler ran for the file's own crates. Under Cargo that is the root
    /// of the workspace.
    pub folder: Option<PathBuf>,
    /// The folder in which the toolchain was built, which holds `library`.
    pub toolchain: Option<PathBuf>,
    pub version: Option<String>,
}

impl RustBuild {
    /// Cargo names a workspace's own crates by relative paths, and others by absolute ones. The
    /// linker puts the program's own units first.
    pub fn of(dwarf: &Dwarf<Slice<'_>>) -> Self {
        let mut headers = dwarf.units();
        let headers = Vec::from_iter(std::iter::from_fn(|| headers.next().ok()?));
        // The folder, the name and the producer of a unit of Rust.
        let read = |header: &gimli::UnitHeader<_>| {
            let unit = dwarf.unit(*header).ok()?;
            let unit = unit.unit_ref(dwarf);
            let text =
                |text: Option<Slice<'_>>| text.unwrap_or_default().to_string_lossy().into_owned();
            let (folder, name) = (PathBuf::from(text(unit.comp_dir)), text(unit.name));
            (name.contains("/@/") || is_split_by_rustc(unit))
                .then(|| (folder, name, root_text(unit, gimli::DW_AT_producer)))
        };
        // It puts std's near the end, so few of the units between are read.
        let mut last = headers.iter().rev().filter_map(read).peekable();
        let Some(version) = last.peek().map(|it| it.2.as_deref().and_then(Self::version_in)) else {
            return Self::default();
        };
        let toolchain = last.find_map(|(folder, name, _)| toolchain_of(&folder, &name));
        let is_shipped = |folder: &PathBuf| {
            toolchain.as_ref().is_some_and(|it| folder.starts_with(it))
                || ["/rustc", "/rust/deps"].iter().any(|it| folder.starts_with(it))
        };
        let is_own = |(folder, name, _): &(_, String, _)| {
            let root = name.split_once("/@/").map_or("", |it| it.0);
            (!root.starts_with('/') || root.contains("rustdoctest")) && !is_shipped(folder)
        };
        let folder = headers.iter().filter_map(read).find(is_own).map(|it| it.0);
        Self { folder, toolchain, version }
    }

    /// From a unit's producer, or from the file's comment.
    pub fn version_in(text: &str) -> Option<String> {
        Some(text.split_once("rustc version ")?.1.split([' ', ')']).next()?.to_owned())
    }
}

/// A unit is named after its crate's root file and then its crate, as in
/// `library/std/src/lib.rs/@/std.5f3a-cgu.0`.
fn toolchain_of(folder: &Path, unit: &str) -> Option<PathBuf> {
    let (before, _) = ["std", "core", "alloc"]
        .iter()
        .find_map(|name| unit.split_once(&format!("library/{name}/src/lib.rs/@/{name}.")))?;
    Some(folder.join(before))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_switch_decides_and_no_switches_say_nothing() {
        assert_eq!(by_switches("GNU C++17 12.2.0 -g -O2"), Exceptions::On);
        assert_eq!(by_switches("GNU C++17 12.2.0 -g -fno-exceptions -O2"), Exceptions::Off);
        assert_eq!(by_switches("GNU C++17 12.2.0 -fno-exceptions -fexceptions"), Exceptions::On);
        assert_eq!(by_switches("Debian clang version 14.0.6"), Exceptions::Unknown);
    }

    #[test]
    fn std_is_found_wherever_its_toolchain_was_built() {
        let std = "library/std/src/lib.rs/@/std.5f3a-cgu.0";
        for folder in ["/rustc/59807616e", "/usr/src/rustc-1.63.0"] {
            assert_eq!(toolchain_of(folder.as_ref(), std), Some(folder.into()));
            assert_eq!(
                toolchain_of("/x".as_ref(), &format!("{folder}/{std}")),
                Some(folder.into())
            );
        }
        assert_eq!(
            toolchain_of("/work".as_ref(), "library/core/src/lib.rs/@/engine_core.1-cgu.0"),
            None
        );
    }

    #[test]
    fn the_version_is_read_from_a_producer_and_from_a_comment() {
        for text in
            ["clang LLVM (rustc version 1.63.0)", "GCC\0rustc version 1.63.0 (4b91a 2022-08-08)"]
        {
            assert_eq!(RustBuild::version_in(text).as_deref(), Some("1.63.0"));
        }
    }
}
