//! The kinds of memory.

use std::fmt;

/// Where an allocation lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Kind {
    /// Main memory.
    Host,
    /// The memory of a GPU or another accelerator.
    Device,
}

impl Kind {
    /// `HOST` or `DEVICE`, as every file and report spells it.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Host => "HOST",
            Self::Device => "DEVICE",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
