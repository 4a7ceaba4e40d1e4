//! The qualified name of a C++ function that has no symbol, from where debug info declares it.
//!
//! GCC gives no symbol to an inlined function that is local to its file. That includes every
//! template that is given a lambda, as an engine's retry function is.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, EndianSlice, NativeEndian, Unit, UnitOffset};

use super::cpp::{LAMBDA, plain};

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// Bounds every chain of references, which a damaged file could close into a ring.
const LONGEST_CHAIN: usize = 64;

pub struct Declarations<'a> {
    dwarf: &'a gimli::Dwarf<Bytes<'a>>,
    /// The code of each C++ unit, with that unit's place in `units`.
    ranges: Vec<(Range<u64>, usize)>,
    units: Vec<Unit<Bytes<'a>>>,
    /// For the unit that was last asked about: what each declaration is nested in.
    parents: (Option<usize>, HashMap<UnitOffset, UnitOffset>),
}

impl<'a> Declarations<'a> {
    pub fn new(dwarf: &'a gimli::Dwarf<Bytes<'a>>) -> Self {
        let (mut ranges, mut units, mut headers) = (Vec::new(), Vec::new(), dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            let Some(unit) = dwarf.unit(header).ok().filter(is_cpp) else { continue };
            let Ok(mut code) = dwarf.unit_ranges(&unit) else { continue };
            while let Ok(Some(range)) = code.next() {
                ranges.push((range.begin..range.end, units.len()));
            }
            units.push(unit);
        }
        ranges.sort_by_key(|(range, _)| range.start);
        Self { dwarf, ranges, units, parents: Default::default() }
    }

    /// For a function at an address, given its entry and its last name. `None` outside C++.
    pub fn name(&mut self, address: u64, entry: UnitOffset, last: &str) -> Option<String> {
        let before = &self.ranges[..self.ranges.partition_point(|(it, _)| it.start <= address)];
        let &(_, index) = before.last().filter(|(range, _)| range.contains(&address))?;
        let unit = &self.units[index];
        if self.parents.0 != Some(index) {
            self.parents = (Some(index), parents(unit).unwrap_or_default());
        }
        let (mut parts, mut next) = (Vec::new(), Some(entry));
        while let Some(entry) = next.filter(|_| parts.len() < LONGEST_CHAIN) {
            let Some(entry) = declaration(unit, entry) else { break };
            let name = entry.attr_value(gimli::DW_AT_name);
            let name = name.and_then(|name| self.dwarf.attr_string(unit, name).ok());
            parts.push(match name.map(|name| name.to_string_lossy()) {
                Some(name) if !name.starts_with("._anon") => name.into_owned(),
                _ if entry.tag() == gimli::DW_TAG_namespace => String::new(),
                _ => LAMBDA.to_owned(),
            });
            next = self.parents.1.get(&entry.offset()).copied();
        }
        // With split debug info, the entry is one of another file's.
        if parts.first().is_none_or(|found| found != last) {
            return Some(plain(last));
        }
        parts.reverse();
        Some(plain(&parts.join("::")))
    }
}

fn is_cpp(unit: &Unit<Bytes<'_>>) -> bool {
    let language = || unit.entries().next_dfs().ok()??.attr_value(gimli::DW_AT_language);
    let Some(AttributeValue::Language(language)) = language() else { return false };
    language.static_string().is_some_and(|name| name.contains("C_plus_plus"))
}

/// Follows an inlined copy to its function, and a definition to its declaration.
fn declaration<'a>(
    unit: &Unit<Bytes<'a>>,
    mut offset: UnitOffset,
) -> Option<gimli::DebuggingInformationEntry<Bytes<'a>>> {
    for _ in 0..LONGEST_CHAIN {
        let entry = unit.entry(offset).ok()?;
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        match origin.or(entry.attr_value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(origin)) => offset = origin,
            _ => return Some(entry),
        }
    }
    None
}

fn parents(unit: &Unit<Bytes<'_>>) -> gimli::Result<HashMap<UnitOffset, UnitOffset>> {
    let (mut parents, mut open) = (HashMap::default(), Vec::<(isize, UnitOffset)>::new());
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(form) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(form.attributes())?;
        open.truncate(open.partition_point(|&(outer, _)| outer < depth));
        if let gimli::DW_TAG_namespace
        | gimli::DW_TAG_class_type
        | gimli::DW_TAG_structure_type
        | gimli::DW_TAG_union_type
        | gimli::DW_TAG_subprogram = form.tag()
        {
            parents.extend(open.last().map(|&(_, parent)| (offset, parent)));
            open.push((depth, offset));
        }
    }
    Ok(parents)
}
