//! The exit codes.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    GateFailed = 1,
    Usage = 2,
    CommandFailed = 3,
    /// Data is missing, incomplete, or cannot be read or written.
    BadData = 4,
}

/// An error with an exit code other than [`Exit::BadData`].
#[derive(Debug)]
struct Coded(Exit, String);

impl fmt::Display for Coded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.1)
    }
}

impl std::error::Error for Coded {}

impl Exit {
    pub fn because(self, message: impl fmt::Display) -> anyhow::Error {
        Coded(self, message.to_string()).into()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref::<Coded>().map_or(Self::BadData, |coded| coded.0)
    }
}
