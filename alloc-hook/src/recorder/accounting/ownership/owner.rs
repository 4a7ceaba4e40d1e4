//! A block's owner, and its form as one word.

use crate::ambient::NameId;
use crate::preloaded::IS_LIBRARY;
use crate::recorder::registry::{KEY_BITS, KeyId, NAME_BITS, inherited_keys};

const OWNER_BITS: u32 = KEY_BITS + NAME_BITS;

/// A mark in the high bits, so that bytes which the program overran are not taken for an owner.
/// Programs check the preload library's owners by it, so it never changes.
const OWNED: u64 = 0x2D_B5A7;

/// Whom a live block is charged to.
#[derive(Clone, Copy)]
pub struct Owner {
    pub key: KeyId,
    pub label: NameId,
}

impl Owner {
    /// Zero for a block that is charged to nobody.
    #[inline(always)]
    pub(super) fn pack(owner: Option<Self>) -> u64 {
        match owner {
            Some(Self { key, label }) => {
                OWNED << OWNER_BITS
                    | u64::from(label.0) << KEY_BITS
                    | u64::from(key.0 + inherited_keys())
            }
            None => 0,
        }
    }

    #[inline(always)]
    pub(super) fn unpack(word: u64) -> Option<Self> {
        let (key, inherited) = (word as u32 & ((1 << KEY_BITS) - 1), inherited_keys());
        if word >> OWNER_BITS != OWNED || IS_LIBRARY && key <= inherited {
            return None;
        }
        Some(Self {
            key: KeyId(key - inherited),
            label: NameId((word >> KEY_BITS) as u32 & ((1 << NAME_BITS) - 1)),
        })
    }
}
