//! The qualified name of a C++ function that has no symbol, from where debug info declares it.
//!
//! GCC gives no symbol to an inlined function that is local to its file. That includes every
//! template that is given a lambda, as an engine's retry function is.

use foldhash::HashMap;
use gimli::{AttributeValue, EndianSlice, NativeEndian, Unit, UnitOffset, UnitRef};

use crate::format::cpp_name::{LAMBDA, plain};

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// Bounds every chain of references, which a damaged file could close into a ring.
const LONGEST_CHAIN: usize = 64;

#[derive(Default)]
pub struct Declarations {
    /// The address in memory of the unit that was last asked about.
    unit: usize,
    /// What each declaration of that unit is nested in.
    parents: HashMap<UnitOffset, UnitOffset>,
}

impl Declarations {
    /// For a function of a C++ unit, given its entry and its last name.
    pub fn name(&mut self, unit: UnitRef<'_, Bytes<'_>>, entry: UnitOffset, last: &str) -> String {
        let address = std::ptr::from_ref(unit.unit).addr();
        if self.unit != address {
            (self.unit, self.parents) = (address, parents(&unit).unwrap_or_default());
        }
        let (mut parts, mut next) = (Vec::new(), Some(entry));
        while let Some(entry) = next.filter(|_| parts.len() < LONGEST_CHAIN) {
            let Some(entry) = declaration(&unit, entry) else { break };
            let name = entry.attr_value(gimli::DW_AT_name);
            let name = name.and_then(|name| unit.attr_string(name).ok());
            parts.push(match name.map(|name| name.to_string_lossy()) {
                Some(name) if !name.starts_with("._anon") => name.into_owned(),
                _ if entry.tag() == gimli::DW_TAG_namespace => String::new(),
                _ => LAMBDA.to_owned(),
            });
            next = self.parents.get(&entry.offset()).copied();
        }
        // After link-time optimisation, the declaration is in another unit.
        if parts.first().is_none_or(|found| found != last) {
            return plain(last);
        }
        parts.reverse();
        plain(&parts.join("::"))
    }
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
