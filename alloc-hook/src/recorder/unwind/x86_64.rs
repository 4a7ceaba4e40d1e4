//! The tuned unwinder's part that depends on the processor.
//!
//! The loop is assembly so that it is as fast in a build without optimisation.

#![allow(unsafe_code)]

use std::arch::{asm, naked_asm};

pub(super) use gimli::X86_64 as Registers;

pub(super) const STACK_POINTER: gimli::Register = Registers::RSP;
pub(super) const FRAME_POINTER: gimli::Register = Registers::RBP;
pub(super) const RETURN_ADDRESS: gimli::Register = Registers::RA;

/// Calls `visit(argument, start)`. Until that returns, the slot at `start` holds our caller's
/// frame pointer, and the next one the return address into our caller.
#[unsafe(naked)]
pub(super) extern "C" fn with_start(
    argument: u64,
    visit: unsafe extern "C" fn(u64, usize) -> u32,
) -> u32 {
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

/// Runs `work`, which must not unwind, with `stack` in place of the thread's own.
///
/// # Safety
/// `stack` is large enough for `work`, and for any signal handler that interrupts it.
pub(super) unsafe fn on_stack(stack: &mut [u128], mut work: &mut dyn FnMut()) {
    extern "C" fn enter(work: &mut &mut dyn FnMut()) {
        work();
    }
    #[unsafe(naked)]
    unsafe extern "C" fn switch(work: &mut &mut dyn FnMut(), top: *mut u128) {
        naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_adjust_cfa_offset 8",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "mov rsp, rsi",
            "call {enter}",
            "leave",
            ".cfi_def_cfa rsp, 8",
            ".cfi_restore rbp",
            "ret",
            ".cfi_endproc",
            enter = sym enter,
        )
    }
    // SAFETY: the stack is ours alone, its top is aligned to 16, and its size is the caller's promise.
    unsafe { switch(&mut work, stack.as_mut_ptr_range().end) }
}

/// Reads a slot of a frame above ours, which belongs to no Rust value that we could name.
///
/// # Safety
/// The address is mapped.
#[inline(always)]
pub(super) unsafe fn read(slot: usize) -> u64 {
    let value;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("mov {}, [{}]", lateout(reg) value, in(reg) slot, options(nostack, readonly, preserves_flags))
    };
    value
}

/// Takes steps until one ends the trail or finds another return address than it expects.
/// Returns the address just past that step, the step, the slot, and what the slot holds.
///
/// # Safety
/// `trail` points at steps that lead on from the frame whose return address is at `slot`.
#[inline(always)]
pub(super) unsafe fn follow(mut trail: usize, mut slot: usize) -> (usize, u64, usize, u64) {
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
