//! Where calls and jumps lead, read from the instructions.
//!
//! An optimiser turns a function's last call into a jump, which leaves no frame of that function.
//! But the call before the return address still names it. Calls through a register name nothing.

use std::cell::OnceCell;
use std::ops::Range;

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination<'a> {
    /// An address in the same file.
    Local(u64),
    /// A function that the loader finds by its name.
    Imported(&'a str),
}

/// What an instruction holds.
#[derive(Debug, PartialEq, Eq)]
enum Operand {
    Address(u64),
    /// The address of an entry of the global offset table.
    Slot(u64),
}

/// For the x86-64 call or jump that ends where `bytes` do, at the address `end`.
fn x86_64(bytes: &[u8], end: u64, is_call: bool) -> Option<Operand> {
    let (start, distance) = bytes.split_last_chunk()?;
    let address = end.wrapping_add_signed(i32::from_le_bytes(*distance).into());
    match (start, is_call) {
        ([.., 0xE8], true) | ([.., 0xE9] | [.., 0x0F, 0x80..=0x8F], false) => {
            Some(Operand::Address(address))
        }
        ([.., 0xFF, 0x15], true) | ([.., 0xFF, 0x25], false) => Some(Operand::Slot(address)),
        _ => None,
    }
}

/// The same for `bl` and `b`.
fn aarch64(bytes: &[u8], end: u64, is_call: bool) -> Option<Operand> {
    let word = u32::from_le_bytes(*bytes.last_chunk().filter(|_| end.is_multiple_of(4))?);
    let distance = i64::from((word << 6).cast_signed() >> 4);
    (word >> 26 == if is_call { 0b10_0101 } else { 0b00_0101 })
        .then(|| Operand::Address((end - 4).wrapping_add_signed(distance)))
}

/// The slot that an aarch64 stub of the procedure linkage table loads: `adrp x16; ldr x17, [x16, #n]`.
fn aarch64_stub(bytes: &[u8], start: u64) -> Option<u64> {
    let mut words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let page = words.find(|word| word & 0x9F00_001F == 0x9000_0010)?;
    let pages = ((page >> 5 & 0x7_FFFF) << 13 | (page >> 29 & 3) << 11).cast_signed() >> 11;
    let offset = u64::from(words.next()? >> 10 & 0xFFF) * 8;
    Some((start & !0xFFF).wrapping_add_signed(i64::from(pages) << 12) + offset)
}

pub struct Code<'a, 'b> {
    elf: &'b object::File<'a>,
    /// Each section of code or of slots: its address, its bytes and its name.
    sections: Vec<(u64, &'a [u8], &'a str)>,
    /// What the loader writes to each slot, in their order.
    slots: OnceCell<Vec<(u64, Destination<'a>)>>,
}

impl<'a, 'b> Code<'a, 'b> {
    pub fn of(elf: &'b object::File<'a>) -> Self {
        let sections = elf.sections().filter_map(|it| {
            let name = it.name().ok()?;
            (it.kind() == object::SectionKind::Text || name.starts_with(".got")).then_some(())?;
            Some((it.address(), it.data().ok()?, name))
        });
        Self { elf, sections: sections.collect(), slots: OnceCell::new() }
    }

    /// The bytes of a section before an address and from it on, and the section's name.
    fn around(&self, address: u64) -> Option<(&'a [u8], &'a [u8], &'a str)> {
        self.sections.iter().find_map(|&(start, bytes, name)| {
            let at = usize::try_from(address.checked_sub(start)?).ok()?;
            (at < bytes.len()).then(|| (&bytes[..at], &bytes[at..], name))
        })
    }

    fn operand(&self, end: u64, is_call: bool) -> Option<Operand> {
        let (before, rest, _) = self.around(end.checked_sub(1)?)?;
        let mut bytes = [0; 6];
        let known = before.len().min(5);
        bytes[5 - known..5].copy_from_slice(&before[before.len() - known..]);
        bytes[5] = rest[0];
        match self.elf.architecture() {
            Architecture::X86_64 => x86_64(&bytes, end, is_call),
            Architecture::Aarch64 => aarch64(&bytes, end, is_call),
            _ => None,
        }
    }

    fn follow(&self, operand: Operand) -> Option<Destination<'a>> {
        let address = match operand {
            Operand::Slot(slot) => return self.slot(slot),
            Operand::Address(address) => address,
        };
        let (_, code, section) = self.around(address)?;
        if !section.starts_with(".plt") {
            return Some(Destination::Local(address));
        }
        self.slot(match self.elf.architecture() {
            Architecture::Aarch64 => aarch64_stub(code.get(..12)?, address)?,
            // The jump may follow `endbr64` and a prefix.
            _ => [6, 7, 10, 11].into_iter().find_map(|end| {
                match self.operand(address + end, false)? {
                    Operand::Slot(slot) => Some(slot),
                    Operand::Address(_) => None,
                }
            })?,
        })
    }

    fn slot(&self, slot: u64) -> Option<Destination<'a>> {
        let (_, bytes, _) = self.around(slot).filter(|(.., name)| name.starts_with(".got"))?;
        let linked = Destination::Local(u64::from_le_bytes(*bytes.first_chunk()?));
        let slots = self.slots.get_or_init(|| self.read_slots());
        Some(slots.binary_search_by_key(&slot, |it| it.0).map_or(linked, |at| slots[at].1))
    }

    fn read_slots(&self) -> Vec<(u64, Destination<'a>)> {
        let (all, symbols) = (self.elf.dynamic_relocations(), self.elf.dynamic_symbol_table());
        let tables = Vec::from_iter(
            self.sections
                .iter()
                .filter(|it| it.2.starts_with(".got"))
                .map(|it| it.0..it.0 + it.1.len() as u64),
        );
        let of_slots =
            all.into_iter().flatten().filter(|(slot, _)| tables.iter().any(|it| it.contains(slot)));
        let destination = |(slot, relocation): (u64, object::Relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                return Some((slot, Destination::Local(relocation.addend().cast_unsigned())));
            };
            let symbol = symbols.as_ref()?.symbol_by_index(index).ok()?;
            Some(match symbol.is_definition() {
                true => (slot, Destination::Local(symbol.address())),
                false => (slot, Destination::Imported(symbol.name().ok()?)),
            })
        };
        let mut slots = Vec::from_iter(of_slots.filter_map(destination));
        // Linkers leave them nearly sorted, which this sort makes use of.
        slots.sort_by_key(|it| it.0);
        slots
    }

    /// What the call before a return address called.
    pub fn called_before(&self, return_address: u64) -> Option<Destination<'a>> {
        self.follow(self.operand(return_address, true)?)
    }

    /// The last byte of each jump out of a function, and where it leads. Nothing is decoded but the
    /// jump, so check the destination: other bytes can look like one.
    pub fn jumps_out_of(&self, code: Range<u64>) -> impl Iterator<Item = (u64, Destination<'a>)> {
        code.clone().filter_map(move |last| match self.follow(self.operand(last + 1, false)?)? {
            Destination::Local(address) if code.contains(&address) => None,
            destination => Some((last, destination)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn x86_64_calls_and_jumps_are_told_apart() {
        let (call, jump) = ([0x90, 0xE8, 0xF0, 0xFF, 0xFF, 0xFF], [0xFF, 0x25, 0x20, 0, 0, 0]);
        assert_eq!(x86_64(&call, 0x1000, true), Some(Operand::Address(0xFF0)));
        assert_eq!(x86_64(&call, 0x1000, false), None);
        assert_eq!(x86_64(&jump, 0x1000, false), Some(Operand::Slot(0x1020)));
        // `call *%rax`
        assert_eq!(x86_64(&[0x90, 0x90, 0x90, 0x90, 0xFF, 0xD0], 0x1000, true), None);
    }

    #[test]
    fn aarch64_branches_count_from_their_own_address() {
        let (call, jump) = (0x97FF_FFFC_u32.to_le_bytes(), 0x1400_0004_u32.to_le_bytes());
        assert_eq!(aarch64(&call, 0x1004, true), Some(Operand::Address(0xFF0)));
        assert_eq!(aarch64(&jump, 0x1004, false), Some(Operand::Address(0x1010)));
        assert_eq!(aarch64(&jump, 0x1004, true), None);
    }

    #[test]
    fn an_aarch64_stub_names_its_slot() {
        // adrp x16, 0x20000; ldr x17, [x16, #8]; add x16, x16, #8
        let stub = [0x9000_0110_u32, 0xF940_0611, 0x9100_2210].map(u32::to_le_bytes).concat();
        assert_eq!(aarch64_stub(&stub, 0x630), Some(0x20008));
    }
}
