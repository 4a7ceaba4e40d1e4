//! Moving the first instruction of an aarch64 function, to make room for a branch.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

pub const JUMP_BYTES: usize = 4;
pub const PADDING_BYTES: usize = 0;

/// A landing pad need not stay first, since pages that were patched no longer check for one.
pub fn patch_offset(_: &[u8]) -> usize {
    0
}

/// A branch that will stand at `from`.
pub fn jump(from: usize, to: usize) -> Result<Vec<u8>, &'static str> {
    let words = to.wrapping_sub(from) as isize >> 2;
    match (-1 << 25..1 << 25).contains(&words) {
        true => Ok((0x1400_0000 | words as u32 & 0x03FF_FFFF).to_le_bytes().into()),
        false => Err("is too far from any free memory"),
    }
}

/// Code for the address `to` that does what the function at `from` did before it was patched.
pub fn moved(code: &[u8], _: usize, from: usize, to: usize) -> Result<Vec<u8>, &'static str> {
    let word = u32::from_le_bytes(*code.first_chunk().ok_or("is too short")?);
    let first = InstDecoder::default().decode(&mut U8Reader::new(code));
    let first = first.map_err(|_| "starts with an unknown instruction")?;
    let distance = first.operands.iter().find_map(|it| match *it {
        Operand::PCOffset(distance) => Some(distance as isize),
        _ => None,
    });
    // `movz` and three `movk`, into the instruction's own register.
    let load = |value: usize| {
        let part = |at: u32| u32::from((value >> (16 * at)) as u16) << 5 | at << 21 | word & 31;
        vec![
            0xD280_0000 | part(0),
            0xF280_0000 | part(1),
            0xF280_0000 | part(2),
            0xF280_0000 | part(3),
        ]
    };
    // The branch, with a distance of this many bits, now only skips the way back.
    let skip = |bits: u32| vec![word & !(((1 << bits) - 1) << 5) | 2 << 5];
    let (words, taken) = match (first.opcode, distance) {
        (Opcode::BL | Opcode::BLR, _) => return Err("starts with an unusual branch"),
        (_, None) => (vec![word], None),
        (Opcode::B, Some(it)) => return jump(to, from.wrapping_add_signed(it)),
        (Opcode::ADR, Some(it)) => (load(from.wrapping_add_signed(it)), None),
        (Opcode::ADRP, Some(it)) => (load((from & !0xFFF).wrapping_add_signed(it)), None),
        (Opcode::CBZ | Opcode::CBNZ | Opcode::Bcc(_), _) => (skip(19), distance),
        (Opcode::TBZ | Opcode::TBNZ, _) => (skip(14), distance),
        _ => return Err("starts with an unusual instruction"),
    };
    let mut out = Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes));
    for distance in [JUMP_BYTES as isize].into_iter().chain(taken) {
        out.extend(jump(to + out.len(), from.wrapping_add_signed(distance))?);
    }
    Ok(out)
}
