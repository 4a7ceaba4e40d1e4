//! The error of a retry that gave up.

use std::error::Error;
use std::fmt;

use crate::OutOfMemory;
use crate::out_of_memory::{self, Largest};

/// A step's last error, with how the attempts went. Making one does not allocate, unless a
/// spill has failed.
#[derive(Debug)]
pub struct RetryFailure<E> {
    pub(super) last: E,
    pub(super) first: Option<E>,
    pub(super) attempts: u32,
    pub(super) largest: Largest,
    pub(super) spill: Option<Box<OutOfMemory>>,
}

impl<E> RetryFailure<E> {
    /// The error of the last attempt.
    pub fn error(&self) -> &E {
        &self.last
    }

    /// The error of the last attempt, by value.
    pub fn into_error(self) -> E {
        self.last
    }

    /// The error of the first attempt since a step last succeeded.
    pub fn first_cause(&self) -> &E {
        self.first.as_ref().unwrap_or(&self.last)
    }

    /// How many attempts failed in a row, on the input and on its halves.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The error of the task's spill between attempts, if that is why the retry gave up. Its
    /// source is the callback's own error.
    pub fn spill_error(&self) -> Option<&OutOfMemory> {
        self.spill.as_deref()
    }

    /// Up to three consumers that held the most at the end, if a pool was involved.
    pub fn largest_consumers(&self) -> impl Iterator<Item = (&str, usize)> {
        out_of_memory::listed(&self.largest)
    }
}

impl<E: fmt::Display> fmt::Display for RetryFailure<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = self.spill_error().and_then(Error::source) {
            write!(formatter, "a consumer could not spill: {source}. The step's error: ")?;
        }
        match &self.first {
            None => self.last.fmt(formatter),
            Some(first) => {
                write!(formatter, "gave up after {} attempts", self.attempts)?;
                out_of_memory::write_largest(formatter, &self.largest)?;
                write!(formatter, ". First: {first}. Last: {}", self.last)
            }
        }
    }
}

impl<E: Error + 'static> Error for RetryFailure<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.spill_error().map_or(&self.last, |spill| spill))
    }
}
