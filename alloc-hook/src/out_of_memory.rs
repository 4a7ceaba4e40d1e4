//! Our out-of-memory error, and telling out-of-memory from other errors.

use std::collections::TryReserveError;
use std::error::Error;
use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, io, iter};

use crate::Kind;

/// A request for memory could not be met. Making one does not allocate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    kind: Kind,
    bytes: usize,
}

impl OutOfMemory {
    /// The error for a failed request of `bytes`.
    pub const fn new(kind: Kind, bytes: usize) -> Self {
        Self { kind, bytes }
    }

    /// The memory that ran out.
    pub const fn kind(&self) -> Kind {
        self.kind
    }

    /// The size of the request.
    pub const fn bytes(&self) -> usize {
        self.bytes
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "out of {} memory: {} bytes were asked for", self.kind, self.bytes)
    }
}

impl Error for OutOfMemory {}

/// An error that [`with_retry`](crate::with_retry) can look into.
///
/// It is implemented for every [`Error`], and for everything that dereferences to one, such as
/// `Box<dyn Error>` and `anyhow::Error`. `Marker` keeps those apart and is always inferred.
#[diagnostic::on_unimplemented(
    note = "`with_retry_if` takes any error type, with your own test for out-of-memory"
)]
pub trait RetryError<Marker> {
    /// Whether this error, or one in its `source()` chain, is a [`TryReserveError`], an
    /// [`OutOfMemory`] or an [`io::ErrorKind::OutOfMemory`].
    fn is_out_of_memory(&self) -> bool;
}

/// Public so that it can be inferred, and unnamed so that it is no part of the API.
mod marker {
    pub struct Plain;
    pub struct Boxed;
    pub struct BoxedSend;
    pub struct BoxedSendSync;
}

impl<E: Error + 'static> RetryError<marker::Plain> for E {
    fn is_out_of_memory(&self) -> bool {
        in_chain(self)
    }
}

impl<E: Deref<Target = dyn Error>> RetryError<marker::Boxed> for E {
    fn is_out_of_memory(&self) -> bool {
        in_chain(&**self)
    }
}

impl<E: Deref<Target = dyn Error + Send>> RetryError<marker::BoxedSend> for E {
    fn is_out_of_memory(&self) -> bool {
        in_chain(&**self)
    }
}

impl<E: Deref<Target = dyn Error + Send + Sync>> RetryError<marker::BoxedSendSync> for E {
    fn is_out_of_memory(&self) -> bool {
        in_chain(&**self)
    }
}

/// Ends the walk along a `source()` chain that loops.
const LONGEST_CHAIN: usize = 256;

fn in_chain(error: &(dyn Error + 'static)) -> bool {
    iter::successors(Some(error), |error| cause(*error)).take(LONGEST_CHAIN).any(|error| {
        find::<OutOfMemory>(error).is_some()
            || find::<TryReserveError>(error).is_some()
            || find::<io::Error>(error).is_some_and(|io| io.kind() == io::ErrorKind::OutOfMemory)
    })
}

/// Like `source()`, which for an `io::Error` would step over the error that it wraps.
fn cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match find::<io::Error>(error).and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

/// `Box` and `Arc` are errors themselves, and their `source()` steps over what they hold.
fn find<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    error
        .downcast_ref::<E>()
        .or_else(|| error.downcast_ref::<Box<E>>().map(Box::as_ref))
        .or_else(|| error.downcast_ref::<Arc<E>>().map(Arc::as_ref))
}
