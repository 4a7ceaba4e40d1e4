//! The way from a patched entry to [`before`] and [`after`].

use std::mem::offset_of;

use super::super::call::{Call, Next, Slot, after, before, personality};

/// `ldr x16, original`, `ldr x17, enter` and `br x17`. No caller relies on those two registers.
pub const WAY_IN: [u8; 16] = *b"\x90\xFF\xFF\x58\xB1\xFF\xFF\x58\x20\x02\x1F\xD6\0\0\0\0";

/// Where the frame has the vector registers and the [`Call`], above eight words of arguments.
const VECTORS: usize = 64;
const CALL: usize = VECTORS + 32 * 16;

/// With `is_wide`, it keeps the registers of SVE too, which takes longer.
pub fn entrance(is_wide: bool) -> Result<unsafe extern "C" fn(), &'static str> {
    let is_wide = is_wide && std::arch::is_aarch64_feature_detected!("sve");
    Ok(if is_wide { enter::<true> } else { enter::<false> })
}

/// Takes an entry's own arguments, with [`Slot::original`] in `x16`.
///
/// It keeps every register. A compiler that has seen the entry's code relies on whatever that
/// leaves alone.
#[unsafe(naked)]
unsafe extern "C" fn enter<const IS_WIDE: bool>() {
    macro_rules! each_register {
        ($verb:literal) => {
            concat!(
                ".set .Lat, {call}\n.irp number, 0,1,2,3,4,5,0,6,7,8,9,10,11,12,13,14,15,18\n",
                $verb,
                " x\\number, [sp, .Lat]\n.set .Lat, .Lat + 8\n.endr\n",
                ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
                $verb,
                " q\\number, [sp, {vectors} + 16 * \\number]\n.if {is_wide}\n",
                $verb,
                " z\\number, [x29, \\number - 34, mul vl]\n.if \\number < 16\n",
                $verb,
                " p\\number, [x29, \\number - 16, mul vl]\n.endif\n.endif\n.endr",
            )
        };
    }
    macro_rules! call {
        ($function:literal) => {
            concat!("add x0, sp, {call}\nldr x1, [x29, 16]\nsub x1, x1, {moved}\nbl ", $function)
        };
    }
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        "bti c",
        "stp x29, x30, [sp, -32]!",
        ".cfi_def_cfa_offset 32",
        ".cfi_offset x29, -32",
        ".cfi_offset x30, -24",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "str x16, [x29, 16]",
        // Sixteen predicates take the room of two vectors.
        ".if {is_wide}",
        ".arch_extension sve",
        "addvl sp, sp, -17",
        "addvl sp, sp, -17",
        ".endif",
        "sub sp, sp, {frame}",
        each_register!("str"),
        call!("{before}"),
        "cmp w0, {next_call}",
        "b.hi 2f",
        // `x0` is both the first argument and the result.
        "ldr x0, [sp, {call}]",
        "str x0, [sp, {call} + {result}]",
        "b.lo 3f",
        ".irp word, 0,2,4,6",
        "ldp x16, x17, [x29, 32 + 8 * \\word]",
        "stp x16, x17, [sp, 8 * \\word]",
        ".endr",
        each_register!("ldr"),
        "ldr x16, [x29, 16]",
        "blr x16",
        each_register!("str"),
        "2:",
        call!("{after}"),
        "cmp x0, x0",
        // The carry flag says whether the allocator has run.
        "3:",
        each_register!("ldr"),
        "ldr x16, [x29, 16]",
        "mov sp, x29",
        "ldp x29, x30, [sp], 32",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "b.lo 4f",
        "ret",
        "4:",
        "br x16",
        ".cfi_endproc",
        personality = sym personality,
        before = sym before,
        after = sym after,
        next_call = const Next::Call as u32,
        is_wide = const IS_WIDE as u8,
        vectors = const VECTORS,
        call = const CALL,
        result = const offset_of!(Call, result),
        frame = const (CALL + size_of::<Call>()).next_multiple_of(16),
        moved = const offset_of!(Slot, moved),
    );
}
