//! Reading a word that may never have been written.
//!
//! A block that other code took from `malloc` has no mark of ours, and the only way to learn that is
//! to look. Rust may not read uninitialised memory, not even with a volatile load. The processor may.

/// # Safety
/// The 8 bytes at `place` lie in a live block. They need no alignment.
#[inline(always)]
pub unsafe fn peek(place: *const u8) -> u64 {
    let word: u64;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller's promise.
    unsafe {
        std::arch::asm!("mov {}, [{}]", lateout(reg) word, in(reg) place, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the caller's promise.
    unsafe {
        std::arch::asm!("ldr {}, [{}]", lateout(reg) word, in(reg) place, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    // SAFETY: the caller's promise. The compiler cannot see which foreign function makes the copy.
    unsafe {
        let mut copy = 0_u64;
        std::hint::black_box(libc::memcpy as unsafe extern "C" fn(_, _, _) -> _)(
            (&raw mut copy).cast(),
            place.cast(),
            size_of::<u64>(),
        );
        word = copy;
    }
    word
}
