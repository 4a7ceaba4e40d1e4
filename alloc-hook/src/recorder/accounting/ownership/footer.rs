//! The 16 bytes at the end of a block from `malloc`, which say who allocated it and how much.
//!
//! `free` is told no size, but `malloc_usable_size` finds the block's end. The block starts where
//! glibc put it, so one that we never saw is freed like any other: it just has no valid footer.

#![allow(unsafe_code)]

use super::owner::Owner;
use crate::recorder::sys::peek::peek;

/// The last bytes of a live block.
#[derive(Clone, Copy)]
pub struct Footer {
    words: *mut [u64; 2],
    /// The bytes in front of it.
    pub room: usize,
}

impl Footer {
    pub const SIZE: usize = size_of::<[u64; 2]>();

    /// # Safety
    /// `block` stays live while this is used, and has `usable` bytes, which are at least `SIZE`.
    #[inline(always)]
    pub unsafe fn of(block: *mut u8, usable: usize) -> Self {
        let room = usable - Self::SIZE;
        // SAFETY: the caller's promise.
        Self { words: unsafe { block.add(room) }.cast(), room }
    }

    /// Hides the size, so that the program's own bytes do not pass for a footer, nor does a copy.
    #[inline(always)]
    fn mask(self) -> u64 {
        (self.words.addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    /// The block's owner, and the size that was asked for.
    #[inline(always)]
    pub fn read(self) -> Option<(Owner, usize)> {
        // SAFETY: the bytes are inside the block.
        let [owner, size] = [0, 8].map(|at| unsafe { peek(self.words.cast::<u8>().add(at)) });
        let size = usize::try_from(size ^ self.mask()).ok().filter(|&size| size <= self.room)?;
        Some((Owner::unpack(owner)?, size))
    }

    /// Only for a block that was allocated with room for it.
    #[inline(always)]
    pub fn write(self, owner: Option<Owner>, size: usize) {
        // SAFETY: the bytes are inside the block.
        unsafe { self.words.write_unaligned([Owner::pack(owner), size as u64 ^ self.mask()]) }
    }

    /// Reads it, and leaves none behind for the next block at this address.
    #[inline(always)]
    pub fn take(self) -> Option<(Owner, usize)> {
        self.read().inspect(|_| self.write(None, 0))
    }
}
