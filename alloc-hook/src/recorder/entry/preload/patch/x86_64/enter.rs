//! The way from a patched entry to [`before`] and [`after`].

use std::mem::offset_of;

use super::super::call::{Call, Next, Slot, after, before, personality};

/// `push [original]` and `jmp [enter]`, which lie 16 and 8 bytes before it.
pub const WAY_IN: [u8; 16] = *b"\xFF\x35\xEA\xFF\xFF\xFF\xFF\x25\xEC\xFF\xFF\xFF\xCC\xCC\xCC\xCC";

/// Where the frame has the vector registers and the [`Call`], above eight words of arguments.
const VECTORS: usize = 64;
const CALL: usize = VECTORS + 16 * 16;

/// Takes an entry's own arguments, with [`Slot::original`] pushed on top of its return address.
///
/// It keeps every register and aligns the stack itself. A compiler that has seen the entry's code
/// relies on whatever that leaves alone, and may call it with any alignment.
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    macro_rules! each_register {
        ($general:literal, $vector:literal) => {
            concat!(
                ".set .Lat, {call}\n.irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n",
                $general,
                "\n.set .Lat, .Lat + 8\n.endr\n.irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n",
                $vector,
                "\n.endr",
            )
        };
    }
    macro_rules! save {
        () => {
            each_register!(
                "mov [rsp + .Lat], \\register",
                "movaps [rsp + {vectors} + 16 * \\number], xmm\\number"
            )
        };
    }
    macro_rules! restore {
        () => {
            each_register!(
                "mov \\register, [rsp + .Lat]",
                "movaps xmm\\number, [rsp + {vectors} + 16 * \\number]"
            )
        };
    }
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        ".cfi_def_cfa_offset 16",
        "push rbp",
        ".cfi_def_cfa_offset 24",
        ".cfi_offset rbp, -24",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, {frame}",
        "and rsp, -16",
        save!(),
        "lea rdi, [rsp + {call}]",
        "mov rsi, [rbp + 8]",
        "sub rsi, {moved}",
        "call {before}",
        "cmp eax, {next_call}",
        "jb 3f",
        "ja 2f",
        ".irp word, 0,1,2,3,4,5,6,7",
        "mov rax, [rbp + 24 + 8 * \\word]",
        "mov [rsp + 8 * \\word], rax",
        ".endr",
        restore!(),
        "call [rbp + 8]",
        save!(),
        "2:",
        "lea rdi, [rsp + {call}]",
        "mov rsi, [rbp + 8]",
        "sub rsi, {moved}",
        "call {after}",
        "cmp eax, eax",
        // The carry flag says whether the allocator is still to run.
        "3:",
        restore!(),
        "mov rsp, rbp",
        "pop rbp",
        ".cfi_def_cfa rsp, 16",
        ".cfi_restore rbp",
        "lea rsp, [rsp + 8]",
        ".cfi_def_cfa_offset 8",
        "jb 4f",
        "ret",
        "4:",
        "jmp [rsp - 8]",
        ".cfi_endproc",
        personality = sym personality,
        before = sym before,
        after = sym after,
        next_call = const Next::Call as u32,
        vectors = const VECTORS,
        call = const CALL,
        frame = const CALL + size_of::<Call>(),
        moved = const offset_of!(Slot, moved),
    );
}
