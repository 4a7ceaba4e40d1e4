//! What a request's key depends on besides its stack, as one number.

use crate::Kind;
use crate::ambient::NameId;
use crate::format::KINDS;
use crate::format::journal::ScopeId;

const COVERED: u32 = 1 << 31;

/// An uncovered request's kind and label, or the number of a covered one's [`Cover`].
#[derive(Clone, Copy)]
pub struct Tag(pub u32);

/// The circumstances of a covered request.
#[derive(Clone, Copy)]
pub struct Cover {
    pub kind: Kind,
    pub label: NameId,
    pub scope: ScopeId,
    pub outer: Option<ScopeId>,
}

pub(super) enum Meaning {
    Uncovered(Kind, NameId),
    Covered(u32),
}

impl Tag {
    #[inline(always)]
    pub fn uncovered(kind: Kind, label: NameId) -> Self {
        Self(label.0 << 1 | kind as u32)
    }

    pub(super) fn covered(cover: u32) -> Self {
        Self(COVERED | cover)
    }

    pub(super) fn meaning(self) -> Meaning {
        match self.0 & COVERED {
            0 => Meaning::Uncovered(KINDS[self.0 as usize & 1], NameId(self.0 >> 1)),
            _ => Meaning::Covered(self.0 & !COVERED),
        }
    }
}
