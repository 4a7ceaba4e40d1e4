//! The 8 bytes after each block, which say who allocated it.
//!
//! `dealloc` is told a block's size, so a free finds its stack without a pointer map.

#![allow(unsafe_code)]

use std::alloc::Layout;

use super::account::Owner;
use super::store::{KEY_BITS, KeyId, NAME_BITS};
use crate::ambient::NameId;

const SIZE: usize = size_of::<u64>();
const OWNER_BITS: u32 = KEY_BITS + NAME_BITS;

/// A mark in the high bits, so that bytes which the program overran are not taken for an owner.
const TRACKED: u64 = 0x2D_B5A7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Trailer(u64);

impl Trailer {
    /// The recorder's own block, which came from `OwnMemory`.
    pub const INTERNAL: Self = Self(0x7C3A_91E5_D04B_66F1);
    pub const UNTRACKED: Self = Self(0);

    #[inline(always)]
    pub fn new(owner: Option<Owner>) -> Self {
        match owner {
            Some(Owner { key, label }) => {
                Self(TRACKED << OWNER_BITS | u64::from(label.0) << KEY_BITS | u64::from(key.0))
            }
            None => Self::UNTRACKED,
        }
    }

    #[inline(always)]
    pub fn owner(self) -> Option<Owner> {
        if self.0 >> OWNER_BITS != TRACKED {
            return None;
        }
        Some(Owner {
            key: KeyId(self.0 as u32 & ((1 << KEY_BITS) - 1)),
            label: NameId((self.0 >> KEY_BITS) as u32 & ((1 << NAME_BITS) - 1)),
        })
    }

    /// # Safety
    /// `block` is live, and was allocated with the padded form of a layout of `size`.
    #[inline(always)]
    pub unsafe fn read(block: *mut u8, size: usize) -> Self {
        // SAFETY: the padding holds the trailer, written when the block was handed out.
        Self(unsafe { block.add(size).cast::<u64>().read_unaligned() })
    }

    /// # Safety
    /// As for [`Self::read`].
    #[inline(always)]
    pub unsafe fn write(self, block: *mut u8, size: usize) {
        // SAFETY: the padding has room for the trailer.
        unsafe { block.add(size).cast::<u64>().write_unaligned(self.0) }
    }
}

/// The layout with room for a trailer, or `None` if no allocator could provide that much.
#[inline(always)]
pub(super) fn padded(size: usize, align: usize) -> Option<Layout> {
    Layout::from_size_align(size + SIZE, align).ok()
}

/// # Safety
/// [`padded`] would succeed for this layout, as it has for that of every live block.
#[inline(always)]
pub(super) unsafe fn padded_again(layout: Layout) -> Layout {
    // SAFETY: these values passed the check before.
    unsafe { Layout::from_size_align_unchecked(layout.size() + SIZE, layout.align()) }
}
