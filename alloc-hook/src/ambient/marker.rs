//! The stack frame that shows the unwinder where an entry is.

#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::preloaded::Work;

/// Calls `work` below a frame that points at `entry`.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
pub fn call(entry: *const c_void, mut work: &mut dyn FnMut()) {
    unsafe extern "C-unwind" fn enter(work: *mut c_void) {
        // SAFETY: it is the argument below, which outlives this call.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    /// Calling such a pointer from Rust would keep this crate out of programs whose panics abort.
    #[unsafe(naked)]
    unsafe extern "C-unwind" fn jump(_: *mut c_void, _: Work, _: *const c_void, to: usize) {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!("jmp rcx");
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!("bti c", "mov x16, x3", "br x16");
    }
    let marked = match crate::preloaded::calls() {
        Some(calls) => calls.marked,
        None if cfg!(all(any(feature = "recorder", retry_coverage_preload), not(miri))) => marked,
        None => return work(),
    };
    // SAFETY: `marked` takes the first three arguments, and `enter` takes its own for what it is.
    unsafe { jump((&raw mut work).cast(), enter, entry, marked as usize) }
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[inline(always)]
pub fn call(_: *const c_void, work: &mut dyn FnMut()) {
    work();
}

/// Calls `work(argument)`. Meanwhile this frame's stack pointer points at `entry`.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[unsafe(naked)]
pub unsafe extern "C-unwind" fn marked(argument: *mut c_void, work: Work, entry: *const c_void) {
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        "bti c",
        "stp x2, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x30, -8",
        "blr x1",
        "ldp x2, x30, [sp], #16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rdx",
        ".cfi_adjust_cfa_offset 8",
        "call rsi",
        "pop rdx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
    );
}

/// Never called.
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub unsafe extern "C-unwind" fn marked(_: *mut c_void, _: Work, _: *const c_void) {}

/// The return address by which such a frame is known. `None` on a processor that has none.
#[inline(always)]
pub fn return_address() -> Option<usize> {
    const PUSH_AND_CALL: usize = if cfg!(target_arch = "aarch64") { 12 } else { 3 };
    cfg!(any(target_arch = "x86_64", target_arch = "aarch64"))
        .then(|| (marked as *const ()).addr() + PUSH_AND_CALL)
}
