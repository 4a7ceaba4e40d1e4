//! Asking a file's debug info whether functions were inlined anywhere.

use std::collections::{BTreeMap, BTreeSet};

use gimli::{AttributeValue, DebugInfoOffset, Dwarf, EndianSlice, NativeEndian};
use object::read::elf::{FileHeader, SectionHeader};

use crate::format::loading::ElfHeader;

type Bytes<'a> = EndianSlice<'a, NativeEndian>;
type Unit<'a> = gimli::UnitRef<'a, Bytes<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// The wanted functions that were inlined into one that is not. `number` gives a wanted symbol's
/// number. `None` if the file describes none of them.
pub fn inlined(bytes: &[u8], number: impl Fn(&[u8]) -> Option<usize>) -> Option<BTreeSet<usize>> {
    let endian = object::NativeEndian::default();
    let sections = ElfHeader::parse(bytes).ok()?.sections(endian, bytes).ok()?;
    let dwarf = Dwarf::load(|id| {
        let section = sections.section_by_name(endian, id.name().as_bytes());
        let data = section.map_or(Ok(&[][..]), |(_, it)| it.data(endian, bytes));
        data.map(|it| EndianSlice::new(it, NativeEndian::default()))
    });
    let (dwarf, mut wanted, mut found) = (dwarf.ok()?, BTreeMap::new(), BTreeSet::new());
    each_function(&dwarf, |unit, entry| {
        let declaration = match entry.attr_value(gimli::DW_AT_specification) {
            Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
            _ => None,
        };
        let mut names = [gimli::DW_AT_linkage_name, gimli::DW_AT_name].into_iter();
        let name = names.find_map(|it| declaration.as_ref().unwrap_or(entry).attr_value(it))?;
        let number = number(&unit.attr_string(name).ok()?)?;
        wanted.insert(origin(unit, entry)?, number).map(drop)
    })?;
    wanted.first_key_value()?;
    // The depth of each function around the entry, and whether it is wanted.
    let mut around = Vec::<(isize, bool)>::new();
    each_function(&dwarf, |unit, entry| {
        let number = origin(unit, entry).and_then(|it| wanted.get(&it));
        around.retain(|&(depth, _)| depth < entry.depth());
        if entry.tag() == gimli::DW_TAG_subprogram {
            around.push((entry.depth(), number.is_some()));
        } else if !around.last()?.1 {
            found.extend(number);
        }
        None
    })?;
    Some(found)
}

/// Where the function of an entry is described.
fn origin(unit: Unit<'_>, entry: &Entry<'_>) -> Option<DebugInfoOffset> {
    match entry.attr_value(gimli::DW_AT_abstract_origin) {
        Some(AttributeValue::DebugInfoRef(offset)) => Some(offset),
        Some(AttributeValue::UnitRef(offset)) => offset.to_debug_info_offset(&unit.header),
        _ => entry.offset().to_debug_info_offset(&unit.header),
    }
}

/// Inlined calls are among them.
fn each_function<'a>(
    dwarf: &Dwarf<Bytes<'a>>,
    mut visit: impl for<'b> FnMut(Unit<'b>, &Entry<'b>) -> Option<()>,
) -> Option<()> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let (unit, mut entries) = (unit.unit_ref(dwarf), unit.entries());
        while let Some(entry) = entries.next_dfs().ok()? {
            if matches!(entry.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) {
                visit(unit, entry);
            }
        }
    }
    Some(())
}
