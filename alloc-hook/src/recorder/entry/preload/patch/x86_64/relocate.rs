//! Moving the first instructions of an x86-64 function, to make room for a jump.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

pub const JUMP_BYTES: usize = 5;
/// How far past a function's end the padding may be read that a jump needs.
pub const PADDING_BYTES: usize = 16;

const ENDBR64: [u8; 4] = [0xF3, 0x0F, 0x1E, 0xFA];

/// Where the jump goes. An indirect call must still land on `endbr64`.
pub fn patch_offset(code: &[u8]) -> usize {
    if code.starts_with(&ENDBR64) { ENDBR64.len() } else { 0 }
}

/// A jump that will stand at `from`.
pub fn jump(from: usize, to: usize) -> Result<Vec<u8>, &'static str> {
    Ok([&[0xE9][..], &distance(from + JUMP_BYTES, to)?].concat())
}

fn distance(from: usize, to: usize) -> Result<[u8; 4], &'static str> {
    let distance = i32::try_from(to.wrapping_sub(from) as isize);
    distance.map(i32::to_le_bytes).map_err(|_| "is too far from any free memory")
}

/// Code for the address `to` that does what the function at `from` did before it was patched.
///
/// `code` has the function's `length` bytes, and then what follows it.
pub fn moved(code: &[u8], length: usize, from: usize, to: usize) -> Result<Vec<u8>, &'static str> {
    let decoder = |code| Decoder::with_ip(64, code, from as u64, DecoderOptions::NONE);
    let target = |it: &Instruction| {
        (it.op0_kind() == OpKind::NearBranch64).then(|| it.near_branch64() as usize)
    };
    let overwritten = from + 1..from + JUMP_BYTES;
    let mut targets = decoder(&code[..length]).into_iter().filter_map(|it| target(&it));
    if targets.any(|it| overwritten.contains(&it)) {
        return Err("jumps back into its first instructions");
    }
    let (mut decoder, mut out) = (decoder(code), Vec::new());
    while decoder.position() < JUMP_BYTES {
        let (at, instruction) = (decoder.position(), decoder.decode());
        let (mut bytes, kind) = (code[at..decoder.position()].to_vec(), instruction.mnemonic());
        let is_padding = matches!(kind, Mnemonic::Nop | Mnemonic::Int3);
        if instruction.is_invalid() || at >= length && !is_padding {
            return Err("is too short");
        }
        let mut displacement = instruction.is_ip_rel_memory_operand().then(|| {
            let place = decoder.get_constant_offsets(&instruction).displacement_offset();
            (place, instruction.ip_rel_memory_address() as usize)
        });
        if kind == Mnemonic::Call {
            // It becomes a push and a jump, so that the callee returns to code with unwind tables.
            let back = instruction.next_ip().to_le_bytes();
            out.extend([&[0x68], &back[..4], &[0xC7, 0x44, 0x24, 0x04], &back[4..]].concat());
        }
        match (target(&instruction), kind, &bytes[..]) {
            (Some(target), Mnemonic::Jmp | Mnemonic::Call, [_, _, _, _, _] | [0xEB, _]) => {
                (bytes, displacement) = (vec![0xE9, 0, 0, 0, 0], Some((1, target)));
            }
            (Some(target), _, &[test @ 0x70..=0x7F, _] | &[0x0F, test @ 0x80..=0x8F, ..]) => {
                bytes = vec![0x0F, 0x80 | test & 0xF, 0, 0, 0, 0];
                displacement = Some((2, target));
            }
            (None, Mnemonic::Call, [0xFF, 0x15, ..]) => bytes[1] = 0x25,
            (Some(_), ..) | (_, Mnemonic::Call, _) => return Err("starts with an unusual branch"),
            _ => {}
        }
        if let Some((place, target)) = displacement {
            let end = to + out.len() + bytes.len();
            bytes[place..][..4].copy_from_slice(&distance(end, target)?);
        }
        out.extend(bytes);
    }
    out.extend(jump(to + out.len(), from + decoder.position())?);
    Ok(out)
}
