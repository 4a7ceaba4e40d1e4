//! The way from a patched entry to [`before`] and [`after`].

use std::mem::offset_of;
use std::sync::LazyLock;

use super::super::call::{Call, Next, Slot, after, before, personality};

/// `push [original]` and `jmp [enter]`, which lie 16 and 8 bytes before it.
pub const WAY_IN: [u8; 16] = *b"\xFF\x35\xEA\xFF\xFF\xFF\xFF\x25\xEC\xFF\xFF\xFF\xCC\xCC\xCC\xCC";

/// Where the frame has the vector registers and the [`Call`], above eight words of arguments.
const VECTORS: usize = 64;
const CALL: usize = VECTORS + 16 * 16;
/// Above those is the area for `xsave`, if the frame has one.
const STATE: usize = (CALL + size_of::<Call>()).next_multiple_of(64);
const STATE_BYTES: u32 = 2688;
/// The registers of SSE, AVX, AVX-512 and APX.
const COMPONENTS: u32 = 0b1110_0110 | 1 << 19;

/// With `is_wide`, it keeps the registers of the processor's extensions too, which takes longer.
pub fn entrance(is_wide: bool) -> Result<unsafe extern "C" fn(), &'static str> {
    if !(is_wide && is_x86_feature_detected!("xsave")) {
        return Ok(enter::<false>);
    }
    // A virtual machine is slow to answer, and a pool has many entries.
    static FITS: LazyLock<bool> = LazyLock::new(|| {
        let saved = (2..32).filter(|component| COMPONENTS >> component & 1 == 1);
        #[allow(unused_unsafe, reason = "Rust 1.93 needs it")]
        // SAFETY: every x86-64 processor has `cpuid`.
        let mut places = saved.map(|it| unsafe { std::arch::x86_64::__cpuid_count(0xD, it) });
        places.all(|it| it.ebx + it.eax <= STATE_BYTES)
    });
    match *FITS {
        true => Ok(enter::<true>),
        false => Err("has more registers to keep than there is room for"),
    }
}

/// Takes an entry's own arguments, with [`Slot::original`] pushed on top of its return address.
///
/// It keeps every register and aligns the stack itself. A compiler that has seen the entry's code
/// relies on whatever that leaves alone, and may call it with any alignment.
#[unsafe(naked)]
unsafe extern "C" fn enter<const IS_WIDE: bool>() {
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
    macro_rules! extensions {
        ($verb:literal) => {
            concat!(
                "\n.if {is_wide}\nmov eax, {components}\nmov edx, 0\n",
                $verb,
                " [rsp + {state}]\n.endif\n"
            )
        };
    }
    macro_rules! save {
        () => {
            concat!(
                each_register!(
                    "mov [rsp + .Lat], \\register",
                    "movaps [rsp + {vectors} + 16 * \\number], xmm\\number"
                ),
                extensions!("xsave64")
            )
        };
    }
    macro_rules! restore {
        () => {
            concat!(
                extensions!("xrstor64"),
                each_register!(
                    "mov \\register, [rsp + .Lat]",
                    "movaps xmm\\number, [rsp + {vectors} + 16 * \\number]"
                )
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
        "and rsp, -64",
        // `xsave` leaves most of its header alone, and `xrstor` checks all of it.
        ".if {is_wide}",
        ".irp word, 0,1,2,3,4,5,6,7",
        "mov qword ptr [rsp + {state} + 512 + 8 * \\word], 0",
        ".endr",
        ".endif",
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
        is_wide = const IS_WIDE as u8,
        components = const COMPONENTS,
        state = const STATE,
        frame = const STATE + IS_WIDE as usize * STATE_BYTES as usize,
        moved = const offset_of!(Slot, moved),
    );
}
