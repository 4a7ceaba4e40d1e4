//! Standing in for a function by looking at its first two arguments, and then jumping to it.
//!
//! The real function then has the caller's own arguments and return address.

macro_rules! look_then_jump {
    ($($name:ident($text:pat, $number:pat) => $look:expr;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            use $crate::recorder::entry::preload::next;

            unsafe extern "C" fn look($text: *const std::ffi::c_char, $number: std::ffi::c_int) -> usize {
                $look;
                next::address(next::Function::$name).addr()
            }
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "bti c",
                "stp x29, x30, [sp, #-80]!",
                ".cfi_def_cfa_offset 80",
                ".cfi_offset x29, -80",
                ".cfi_offset x30, -72",
                "stp x0, x1, [sp, #16]",
                "stp x2, x3, [sp, #32]",
                "stp x4, x5, [sp, #48]",
                "stp x6, x7, [sp, #64]",
                "bl {look}",
                "mov x16, x0",
                "ldp x0, x1, [sp, #16]",
                "ldp x2, x3, [sp, #32]",
                "ldp x4, x5, [sp, #48]",
                "ldp x6, x7, [sp, #64]",
                "ldp x29, x30, [sp], #80",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                look = sym look,
            );
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                ".irp register, rax, rdi, rsi, rdx, rcx, r8, r9",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "call {look}",
                "mov r11, rax",
                ".irp register, r9, r8, rcx, rdx, rsi, rdi, rax",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp r11",
                ".cfi_endproc",
                look = sym look,
            );
        }
    )*};
}
pub(super) use look_then_jump;
