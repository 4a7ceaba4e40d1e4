//! A frame, in a form that means the same code for as long as the process lives.

use super::permanent::PermanentModules;
use crate::format::journal::{CUT_MODULE, UNKNOWN_MODULE};

/// In a permanent module this is the frame's return address. Another library may be unloaded and
/// its addresses reused, so there it is the library's number and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameAddress(pub u64);

const NUMBERED: u64 = 1 << 63;
const OFFSET_BITS: u32 = 40;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;

impl FrameAddress {
    /// Stands for the outer frames of a stack that was too deep.
    pub const CUT: Self = Self::numbered(CUT_MODULE, 0);
    pub(super) const UNKNOWN: Self = Self::numbered(UNKNOWN_MODULE, 0);

    pub(super) const fn numbered(module: u32, offset: u64) -> Self {
        Self(NUMBERED | (module as u64) << OFFSET_BITS | offset & OFFSET_MASK)
    }

    /// The module's number and the offset in it.
    pub(super) fn locate(self, permanent: &PermanentModules) -> (u32, u64) {
        if self.0 & NUMBERED != 0 {
            return (((self.0 ^ NUMBERED) >> OFFSET_BITS) as u32, self.0 & OFFSET_MASK);
        }
        permanent.locate(self.0 as usize).unwrap_or((UNKNOWN_MODULE, 0))
    }
}
