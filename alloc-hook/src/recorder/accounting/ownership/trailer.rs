//! The 8 bytes after each block, which say who allocated it.

#![allow(unsafe_code)]

use std::alloc::Layout;

use super::owner::Owner;
use crate::recorder::runtime::own_memory::is_spare;
use crate::recorder::sys::peek::peek;

const SIZE: usize = size_of::<u64>();

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Trailer(pub u64);

impl Trailer {
    /// The recorder's own block, which came from `OwnMemory`.
    pub const INTERNAL: Self = Self(0x7C3A_91E5_D04B_66F1);

    /// The program's block, which is charged to nobody.
    const UNOWNED: Self = Self(0x51C7_2E9B_A846_03DD);

    #[inline(always)]
    pub fn new(owner: Option<Owner>) -> Self {
        if owner.is_some() { Self(Owner::pack(owner)) } else { Self::UNOWNED }
    }

    #[inline(always)]
    pub fn owner(self) -> Option<Owner> {
        Owner::unpack(self.0)
    }

    /// Reads and erases a trailer, so that a later block at that address does not seem to have one.
    /// `None` for a block that other code took from `malloc`.
    ///
    /// # Safety
    /// `block` is live and has `size` bytes. Unless `is_malloc` says that it is `malloc`'s, it was
    /// allocated with the padded form of that size.
    #[inline(always)]
    pub unsafe fn take(block: *mut u8, size: usize, is_malloc: bool) -> Option<Self> {
        // SAFETY: the caller's promise, or else `malloc`'s, says that these bytes are the block's.
        unsafe {
            if is_malloc && !is_spare(block) && libc::malloc_usable_size(block.cast()) < size + SIZE
            {
                return None;
            }
            let place = block.add(size).cast::<u64>();
            let found = Self(peek(place.cast()) ^ salt());
            let is_ours =
                found.owner().is_some() || found == Self::UNOWNED || found == Self::INTERNAL;
            if !is_ours {
                // Only `malloc` has other callers. Any other allocator must get its layout back.
                return (!is_malloc).then_some(Self::UNOWNED);
            }
            place.write_unaligned(0);
            Some(found)
        }
    }

    /// # Safety
    /// `block` is live, and was allocated with the padded form of a layout of `size`.
    #[inline(always)]
    pub unsafe fn write(self, block: *mut u8, size: usize) {
        // SAFETY: the padding has room for the trailer.
        unsafe { block.add(size).cast::<u64>().write_unaligned(self.0 ^ salt()) }
    }
}

/// Differs between the copies of the recorder in a program and its plugins, which may pass blocks
/// to each other. The bits in which their addresses differ land on an owner's mark.
#[inline(always)]
fn salt() -> u64 {
    static HERE: u8 = 0;
    (std::ptr::from_ref(&HERE).addr() as u64) << 30
}

/// The layout with room for a trailer, or `None` if no allocator could provide that much.
#[inline(always)]
pub fn padded(size: usize, align: usize) -> Option<Layout> {
    Layout::from_size_align(size + SIZE, align).ok()
}

/// # Safety
/// [`padded`] would succeed for this layout, as it has for that of every live block.
#[inline(always)]
pub unsafe fn padded_again(layout: Layout) -> Layout {
    // SAFETY: these values passed the check before.
    unsafe { Layout::from_size_align_unchecked(layout.size() + SIZE, layout.align()) }
}
