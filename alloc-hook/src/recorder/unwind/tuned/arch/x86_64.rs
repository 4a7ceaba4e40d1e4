//! x86-64.
//!
//! The loop is assembly so that it is as fast in a build without optimisation.

use std::arch::{asm, naked_asm};

use gimli::X86_64 as Registers;

/// How many bits an address in the program's code can have.
pub const ADDRESS_BITS: u32 = 47;
/// How many of a return address's low bits are zero.
pub const ALIGNMENT_BITS: u32 = 0;
pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;

pub const STACK_POINTER: gimli::Register = Registers::RSP;
pub const FRAME_POINTER: gimli::Register = Registers::RBP;
pub const RETURN_ADDRESS: gimli::Register = Registers::RA;

/// Calls `visit(argument, start)`. Until that returns, the slot at `start` holds our caller's
/// frame pointer, and the next one the return address into our caller.
#[unsafe(naked)]
pub extern "C" fn with_start(argument: u64, visit: unsafe extern "C" fn(u64, usize) -> u32) -> u32 {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset rbp, -16",
        "mov rax, rsi",
        "mov rsi, rsp",
        "call rax",
        "pop rbp",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
    )
}

/// Reads a slot of a frame above ours, which belongs to no Rust value that we could name.
///
/// # Safety
/// The address is mapped.
#[inline(always)]
pub unsafe fn read(slot: usize) -> u64 {
    let value;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("mov {}, [{}]", lateout(reg) value, in(reg) slot, options(nostack, readonly, preserves_flags))
    };
    value
}

/// # Safety
/// The address is mapped.
#[inline(always)]
pub unsafe fn read_return_address(slot: usize) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { read(slot) }
}

/// Takes steps until one ends the trail or finds another return address than it expects.
/// Returns the address just past that step, the step, the slot, and what the slot holds.
///
/// # Safety
/// `trail` points at steps that lead on from the frame whose return address is at `slot`.
#[inline(always)]
pub unsafe fn follow(mut trail: usize, mut slot: usize) -> (usize, u64, usize, u64) {
    let (step, found);
    // SAFETY: a slot is read only when every return address before it was the expected one, and
    // those fix where it lies. A step that is no check moves by zero and never matches.
    unsafe {
        asm!(
            // The loop counts in slots: an addition takes one cycle, and a scaled `lea` two.
            "5: shr {slot}, 3",
            ".p2align 4",
            "2:",
            ".irp offset, 0, 8, 16, 24",
            "mov {step}, [{trail} + \\offset]",
            "movzx {found:e}, {step:x}",
            "shr {step}, 16",
            "add {slot}, {found}",
            "cmp {step}, [8 * {slot}]",
            "jne 4\\offset\\()f",
            ".endr",
            "add {trail}, 32",
            "jmp 2b",
            "424: add {trail}, 8",
            "416: add {trail}, 8",
            "48: add {trail}, 8",
            "40: add {trail}, 8",
            "shl {slot}, 3",
            // A hop: the frame pointer was saved this many bytes below.
            "mov {found}, {step}",
            "shr {found}, 46",
            "cmp {found:e}, 3",
            "jne 3f",
            "mov {step:e}, {step:e}",
            "sub {slot}, {step}",
            "mov {slot}, [{slot}]",
            "jmp 5b",
            "3:",
            "mov {step}, [{trail} - 8]",
            "mov {found}, [{slot}]",
            trail = inout(reg) trail,
            slot = inout(reg) slot,
            step = out(reg) step,
            found = out(reg) found,
            options(nostack, readonly),
        );
    }
    (trail, step, slot, found)
}
