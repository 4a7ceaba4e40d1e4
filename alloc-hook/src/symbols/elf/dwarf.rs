//! The functions at an address, from a file's DWARF and from the files that it was split into.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, NativeEndian, UnitOffset, UnitRef};
use object::{Object, ObjectSection};

use super::files::{Files, map};
use super::separate::shared_file;

pub type Slice<'a> = gimli::EndianSlice<'a, NativeEndian>;

/// Empty if the file has none of that name.
fn section<'a>(elf: &object::File<'a>, name: Option<&str>, files: &'a Files) -> Slice<'a> {
    let bytes = name.and_then(|name| elf.section_by_name(name)?.uncompressed_data().ok());
    Slice::new(bytes.map_or(&[], |bytes| files.keep(bytes)), NativeEndian::default())
}

/// `path` is where the binary ran from.
pub fn sections<'a>(elf: &object::File<'a>, path: &Path, files: &'a Files) -> Dwarf<Slice<'a>> {
    let load = |elf| {
        Dwarf::load(|id| Ok::<_, ()>(section(elf, Some(id.name()), files))).unwrap_or_default()
    };
    let (mut dwarf, shared) = (load(elf), shared_file(elf, path, files));
    shared.iter().for_each(|shared| dwarf.set_sup(load(shared)));
    dwarf
}

/// A function at an address.
#[derive(Default)]
pub struct Inlined<'a> {
    /// As DWARF has it.
    pub name: Option<String>,
    pub entry: Option<UnitOffset>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

pub struct DebugInfo<'a> {
    context: Context<Slice<'a>>,
    files: &'a Files,
    /// Where the split units are, if they were packed into one file.
    package_path: PathBuf,
    package: OnceCell<Option<DwarfPackage<Slice<'a>>>>,
    /// Whether a unit was looked for in another file.
    pub is_split: Cell<bool>,
}

impl<'a> DebugInfo<'a> {
    /// `path` is where the binary ran from.
    pub fn new(dwarf: Dwarf<Slice<'a>>, path: &Path, files: &'a Files) -> Option<Self> {
        let (context, package_path) =
            (Context::from_dwarf(dwarf).ok()?, path.with_added_extension("dwp"));
        Some(Self {
            context,
            files,
            package_path,
            package: OnceCell::new(),
            is_split: Cell::new(false),
        })
    }

    /// Innermost first.
    pub fn inlined_at(&self, address: u64) -> Vec<Inlined<'_>> {
        let mut frames = self.finish(self.context.find_frames(address)).ok();
        let all = std::iter::from_fn(|| frames.as_mut()?.next().ok()?).map(|frame| Inlined {
            name: frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned())),
            entry: frame.dw_die_offset,
            file: frame.location.as_ref().and_then(|at| at.file),
            line: frame.location.and_then(|at| at.line),
        });
        all.collect()
    }

    pub fn unit_at(&self, address: u64) -> Option<UnitRef<'_, Slice<'a>>> {
        self.finish(self.context.find_dwarf_and_unit(address))
    }

    fn finish<L: LookupContinuation<Buf = Slice<'a>>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(found) => return found,
                LookupResult::Load { load, continuation } => {
                    self.is_split.set(true);
                    let unit = self.packed_unit(&load).or_else(|| self.loose_unit(&load));
                    lookup = continuation.resume(unit.map(Arc::new));
                }
            }
        }
    }

    fn open(&self, path: &Path) -> Option<object::File<'a>> {
        object::File::parse(self.files.keep_mapped(map(path)?)).ok()
    }

    fn packed_unit(&self, wanted: &SplitDwarfLoad<Slice<'a>>) -> Option<Dwarf<Slice<'a>>> {
        let open = || {
            let elf = self.open(&self.package_path)?;
            let load = |id: gimli::SectionId| Ok(section(&elf, id.dwo_name(), self.files));
            DwarfPackage::load::<_, gimli::Error>(load, Slice::default()).ok()
        };
        self.package.get_or_init(open).as_ref()?.find_cu(wanted.dwo_id, &wanted.parent).ok()?
    }

    fn loose_unit(&self, wanted: &SplitDwarfLoad<Slice<'a>>) -> Option<Dwarf<Slice<'a>>> {
        let path = |text: Slice<'_>| PathBuf::from(&*text.to_string_lossy());
        let elf =
            self.open(&wanted.comp_dir.map(path).unwrap_or_default().join(path(wanted.path?)))?;
        let mut dwarf =
            Dwarf::load(|id| Ok::<_, ()>(section(&elf, id.dwo_name(), self.files))).ok()?;
        // The file may be that of a later build.
        let id = dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id;
        dwarf.make_dwo(&wanted.parent);
        (id == Some(wanted.dwo_id)).then_some(dwarf)
    }
}
