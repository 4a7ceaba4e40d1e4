//! 64-bit Arm. Each item does what its namesake in `x86_64.rs` says.
//!
//! A saved return address may be signed, with bits that depend on the stack pointer. `xpaclri`
//! takes those off, and does nothing on a processor without pointer authentication.

use std::arch::{asm, naked_asm};

use gimli::AArch64 as Registers;

pub const ADDRESS_BITS: u32 = 48;
pub const ALIGNMENT_BITS: u32 = 2;
/// Its unwind tables have an instruction that says where an address is signed.
pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

pub const STACK_POINTER: gimli::Register = Registers::SP;
pub const FRAME_POINTER: gimli::Register = Registers::X29;
pub const RETURN_ADDRESS: gimli::Register = Registers::X30;

#[unsafe(naked)]
pub extern "C" fn with_start(argument: u64, visit: unsafe extern "C" fn(u64, usize) -> u32) -> u32 {
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x2, x1",
        "mov x1, sp",
        "blr x2",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// # Safety
/// The address is mapped.
#[inline(always)]
pub unsafe fn read(slot: usize) -> u64 {
    let value;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("ldr {}, [{}]", lateout(reg) value, in(reg) slot, options(nostack, readonly, preserves_flags))
    };
    value
}

/// # Safety
/// The address is mapped.
#[inline(always)]
pub unsafe fn read_return_address(slot: usize) -> u64 {
    let address;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("ldr x30, [{}]", "xpaclri", in(reg) slot, out("x30") address, options(nostack, readonly, preserves_flags))
    };
    address
}

/// Rust keeps frame pointers here, so nearly every other step is a hop.
///
/// # Safety
/// `trail` points at steps that lead on from the frame whose return address is at `slot`.
#[inline(always)]
pub unsafe fn follow(mut trail: usize, mut slot: usize) -> (usize, u64, usize, u64) {
    let (step, found);
    // SAFETY: a slot is read only when every return address before it was the expected one, and
    // those fix where it lies.
    unsafe {
        asm!(
            "2: ldr {step}, [{trail}], #8",
            "tbz {step}, #63, 3f",
            "tbz {step}, #62, 4f",
            // A hop: the frame pointer was saved this many bytes below. A check follows it.
            "ubfx {part}, {step}, #16, #32",
            "sub {slot}, {slot}, {part}",
            "ldr {slot}, [{slot}]",
            "ldr {step}, [{trail}], #8",
            "tbnz {step}, #63, 4f",
            "3: add {slot}, {slot}, {step:w}, uxth #3",
            "ldr x30, [{slot}]",
            "xpaclri",
            "lsr {part}, {step}, #16",
            "cmp x30, {part}, lsl #2",
            "b.eq 2b",
            "4:",
            trail = inout(reg) trail,
            slot = inout(reg) slot,
            step = out(reg) step,
            part = out(reg) _,
            out("x30") found,
            options(nostack, readonly),
        );
    }
    (trail, step, slot, found)
}
