//! Our out-of-memory error.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use crate::Kind;

/// Why a request for memory failed, and so what may help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The allocator had no memory. Freeing some, or asking for less, may help.
    Allocator,
    /// Other tasks need this one to drop what its step holds, and try again.
    RollBack,
    /// Rolling back did not help, or cannot. The step should ask for less.
    Split,
    /// The request is above the pool's limit. Only asking for less helps.
    TooLarge,
    /// Other tasks held the memory for longer than the pool's timeout. Not retried.
    TimedOut,
    /// The task is closed. Not retried.
    Closed,
    /// A consumer could not spill, and its error is the source. Not retried.
    SpillFailed,
}

impl Cause {
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::TimedOut | Self::Closed | Self::SpillFailed)
    }
}

/// The consumers that held the most, largest first.
pub(crate) type Largest = [Option<(Arc<str>, usize)>; 3];

/// A request for memory could not be met. Making one does not allocate.
#[derive(Clone, Debug)]
pub struct OutOfMemory {
    kind: Kind,
    bytes: usize,
    cause: Cause,
    pub(crate) largest: Largest,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl OutOfMemory {
    /// The error of an allocator that failed a request of `bytes`.
    pub const fn new(kind: Kind, bytes: usize) -> Self {
        Self { kind, bytes, cause: Cause::Allocator, largest: [None, None, None], source: None }
    }

    /// Keeps the allocator's own error as the source. This allocates a little HOST memory.
    pub fn with_source(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Some(crate::ambient::unrecorded(|| Arc::new(source))), ..self }
    }

    pub(crate) fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    /// The memory that ran out.
    pub const fn kind(&self) -> Kind {
        self.kind
    }

    /// The size of the request.
    pub const fn bytes(&self) -> usize {
        self.bytes
    }

    /// Why it failed.
    pub const fn cause(&self) -> Cause {
        self.cause
    }

    /// For a request to a pool: up to three consumers that held the most, with their bytes.
    pub fn largest_consumers(&self) -> impl Iterator<Item = (&str, usize)> {
        listed(&self.largest)
    }
}

pub(crate) fn listed(largest: &Largest) -> impl Iterator<Item = (&str, usize)> {
    largest.iter().flatten().map(|(name, bytes)| (&**name, *bytes))
}

pub(crate) fn write_largest(formatter: &mut fmt::Formatter<'_>, largest: &Largest) -> fmt::Result {
    listed(largest).enumerate().try_for_each(|(index, (name, bytes))| {
        let lead = if index == 0 { "; largest consumers:" } else { "," };
        write!(formatter, "{lead} {name:?} {bytes} bytes")
    })
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.cause {
            Cause::Allocator => "the allocator has none",
            Cause::RollBack => "the task must release what it holds and try again",
            Cause::Split => "the pool cannot make room; use smaller steps or a higher limit",
            Cause::TooLarge => "that is above the pool's limit",
            Cause::TimedOut => "other tasks held the pool for too long",
            Cause::Closed => "the task is closed",
            Cause::SpillFailed => "a consumer could not spill",
        };
        write!(
            formatter,
            "out of {} memory: {} bytes were asked for, and {why}",
            self.kind, self.bytes
        )?;
        write_largest(formatter, &self.largest)
    }
}

/// Compares kind, size and cause.
impl PartialEq for OutOfMemory {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.bytes, self.cause) == (other.kind, other.bytes, other.cause)
    }
}

impl Eq for OutOfMemory {}

// It is never changed once made. Public types that hold one have these traits.
impl std::panic::UnwindSafe for OutOfMemory {}
impl std::panic::RefUnwindSafe for OutOfMemory {}

impl Error for OutOfMemory {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<OutOfMemory> for io::Error {
    fn from(error: OutOfMemory) -> Self {
        crate::ambient::unrecorded(|| Self::new(io::ErrorKind::OutOfMemory, error))
    }
}
