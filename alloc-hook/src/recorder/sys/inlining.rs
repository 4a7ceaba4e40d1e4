//! Asking a file's debug info whether a function was inlined anywhere.

use gimli::{AttributeValue, Dwarf, EndianSlice, NativeEndian};
use object::read::elf::{FileHeader, SectionHeader};

use crate::format::loading::ElfHeader;

/// `is_it` is given symbols. `None` if the file does not say.
pub fn was_inlined(bytes: &[u8], is_it: impl Fn(&[u8]) -> bool) -> Option<bool> {
    let endian = object::NativeEndian::default();
    let sections = ElfHeader::parse(bytes).ok()?.sections(endian, bytes).ok()?;
    let dwarf = Dwarf::load(|id| {
        let section = sections.section_by_name(endian, id.name().as_bytes());
        let data = section.map_or(Ok(&[][..]), |(_, it)| it.data(endian, bytes));
        data.map(|it| EndianSlice::new(it, NativeEndian::default()))
    });
    let (dwarf, mut is_described) = (dwarf.ok()?, None);
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let (unit, mut entries) = (unit.unit_ref(&dwarf), unit.entries());
        while let Some(entry) = entries.next_dfs().ok()? {
            if entry.tag() != gimli::DW_TAG_subprogram {
                continue;
            }
            let declaration = match entry.attr_value(gimli::DW_AT_specification) {
                Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
                _ => None,
            };
            let mut names = [gimli::DW_AT_linkage_name, gimli::DW_AT_name].into_iter();
            let name = names.find_map(|it| declaration.as_ref().unwrap_or(entry).attr_value(it));
            if name.and_then(|it| unit.attr_string(it).ok()).is_some_and(|it| is_it(&it)) {
                match entry.attr_value(gimli::DW_AT_inline) {
                    Some(AttributeValue::Inline(
                        gimli::DW_INL_inlined | gimli::DW_INL_declared_inlined,
                    )) => return Some(true),
                    _ => is_described = Some(false),
                }
            }
        }
    }
    is_described
}
