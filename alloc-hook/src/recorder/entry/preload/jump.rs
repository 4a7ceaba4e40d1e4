//! Standing in for a function by looking at its arguments, and then jumping to it.
//!
//! The real function then has the caller's own arguments and return address.

/// How many of a call's first arguments are in registers.
const IN_REGISTERS: usize = if cfg!(target_arch = "aarch64") { 8 } else { 6 };

/// The words of a call whose arguments are all pointers and integers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arguments {
    registers: *const usize,
    stack: *const usize,
}

impl Arguments {
    /// # Safety
    /// The call has that many arguments.
    pub unsafe fn number(self, place: usize) -> usize {
        let word = place.checked_sub(IN_REGISTERS);
        // SAFETY: the caller's promise. The registers were saved in order.
        unsafe { *word.map_or(self.registers.wrapping_add(place), |word| self.stack.add(word)) }
    }

    /// # Safety
    /// As for [`Self::number`].
    pub unsafe fn pointer<T>(self, place: usize) -> *const T {
        // SAFETY: the caller's promise.
        std::ptr::with_exposed_provenance(unsafe { self.number(place) })
    }
}

/// Each expression gives the address to jump to.
macro_rules! look_then_jump {
    ($($name:ident($arguments:ident) => $look:expr;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            unsafe extern "C" fn look($arguments: Arguments) -> *const std::ffi::c_void {
                $look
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
                "add x0, sp, #16",
                "add x1, sp, #80",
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
                ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "mov rdi, rsp",
                "lea rsi, [rsp + 64]",
                "call {look}",
                "mov r11, rax",
                ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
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
