//! The symbols in a module's file, as they are spelled there.

use std::ops::Range;

use object::NativeEndian;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader};

use crate::format::loading::ElfHeader;

pub struct SymbolTable<'a> {
    pub symbols: &'a [<ElfHeader as FileHeader>::Sym],
    /// Each ends in NUL.
    pub names: &'a [u8],
    /// Whether the module has a copy of this crate's allocator.
    #[allow(dead_code, reason = "only patching asks")]
    pub links_recorder: bool,
}

impl<'a> SymbolTable<'a> {
    /// The full table, or in a stripped module the dynamic one.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let endian = NativeEndian::default();
        let sections = ElfHeader::parse(bytes).ok()?.sections(endian, bytes).ok()?;
        let tables = [SHT_SYMTAB, SHT_DYNSYM].into_iter();
        let mut tables = tables.filter_map(|kind| sections.symbols(endian, bytes, kind).ok());
        let table = tables.find(|table| !table.is_empty())?;
        let names = sections.section(table.string_section()).ok()?.data(endian, bytes).ok()?;
        let entries = sections.section_by_name(endian, crate::format::entry_section!().as_bytes());
        Some(Self { symbols: table.symbols(), names, links_recorder: entries.is_some() })
    }

    #[allow(clippy::useless_conversion, reason = "a word of ELF may have 32 bits")]
    pub fn extent(symbol: &<ElfHeader as FileHeader>::Sym) -> Range<u64> {
        use object::read::elf::Sym;

        let endian = NativeEndian::default();
        let start: u64 = Sym::st_value(symbol, endian).into();
        start..start.saturating_add(Sym::st_size(symbol, endian).into())
    }
}

#[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
impl<'a> SymbolTable<'a> {
    /// The functions that the module defines, and with no code those that it imports. `may_be_wanted` is
    /// given a name and whatever follows it, since finding each name's end would take most of the time.
    pub fn functions(
        &self,
        may_be_wanted: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (&'a [u8], Option<Range<u64>>)> {
        use object::read::elf::Sym;

        let (names, endian) = (self.names, NativeEndian::default());
        let functions = self.symbols.iter().filter(move |it| it.st_type() == object::elf::STT_FUNC);
        functions.filter_map(move |symbol| {
            let rest =
                names.get(symbol.st_name(endian) as usize..).filter(|it| may_be_wanted(it))?;
            let name = std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
            Some((name, (!symbol.is_undefined(endian)).then(|| Self::extent(symbol))))
        })
    }
}
