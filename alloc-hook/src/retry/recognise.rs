//! Telling out-of-memory from other errors.

use std::collections::TryReserveError;
use std::error::Error;
use std::ops::Deref;
use std::sync::Arc;
use std::{io, iter};

use crate::{Cause, OutOfMemory};

/// What an error says about the memory that it lacked.
#[derive(Clone, Copy, Debug)]
pub struct Shortage<'a>(pub(super) Option<&'a OutOfMemory>);

impl Shortage<'_> {
    pub(super) fn cause(self) -> Cause {
        self.0.map_or(Cause::Allocator, OutOfMemory::cause)
    }
}

/// An error that [`with_retry`](crate::with_retry) can look into.
///
/// It is out-of-memory if it, or an error in its `source()` chain, is a [`TryReserveError`], an
/// [`OutOfMemory`] or an [`io::ErrorKind::OutOfMemory`].
///
/// It is implemented for every [`Error`], and for everything that dereferences to one, such as
/// `Box<dyn Error>` and `anyhow::Error`. `Marker` keeps those apart and is always inferred.
#[diagnostic::on_unimplemented(
    note = "`with_retry_if` and `Retry::when` take any error type, with your own test for out-of-memory"
)]
pub trait RetryError<Marker> {
    #[doc(hidden)]
    fn shortage(&self) -> Option<Shortage<'_>>;
}

/// How a [`Retry`](crate::Retry) knows an out-of-memory error: by its sources, or by a closure.
pub trait Recognise<E, Marker> {
    /// Whether a pool's error may be behind a shortage that names none.
    const HIDES_CAUSE: bool = false;

    fn shortage<'e>(&self, error: &'e E) -> Option<Shortage<'e>>;
}

/// The default of a [`Retry`](crate::Retry): an error is out-of-memory if [`RetryError`] says so.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BySource;

impl<E: RetryError<Marker>, Marker> Recognise<E, Marker> for BySource {
    #[inline]
    fn shortage<'e>(&self, error: &'e E) -> Option<Shortage<'e>> {
        error.shortage()
    }
}

/// What [`Retry::when`](crate::Retry::when) gives: an error is out-of-memory if `F` says so.
#[derive(Clone, Copy, Debug)]
pub struct ByTest<F>(pub(super) F);

impl<E, F: Fn(&E) -> bool> Recognise<E, marker::Tested> for ByTest<F> {
    const HIDES_CAUSE: bool = true;

    fn shortage<'e>(&self, error: &'e E) -> Option<Shortage<'e>> {
        self.0(error).then_some(Shortage(None))
    }
}

/// Public so that it can be inferred, and unnamed so that it is no part of the API.
mod marker {
    pub struct Plain;
    pub struct Tested;
    pub struct Boxed;
    pub struct BoxedSend;
    pub struct BoxedSendSync;
}

impl<E: Error + 'static> RetryError<marker::Plain> for E {
    fn shortage(&self) -> Option<Shortage<'_>> {
        in_chain(self)
    }
}

impl<E: Deref<Target = dyn Error>> RetryError<marker::Boxed> for E {
    fn shortage(&self) -> Option<Shortage<'_>> {
        in_chain(&**self)
    }
}

impl<E: Deref<Target = dyn Error + Send>> RetryError<marker::BoxedSend> for E {
    fn shortage(&self) -> Option<Shortage<'_>> {
        in_chain(&**self)
    }
}

impl<E: Deref<Target = dyn Error + Send + Sync>> RetryError<marker::BoxedSendSync> for E {
    fn shortage(&self) -> Option<Shortage<'_>> {
        in_chain(&**self)
    }
}

/// Ends the walk along a `source()` chain that loops.
const LONGEST_CHAIN: usize = 256;

fn in_chain<'a>(error: &'a (dyn Error + 'static)) -> Option<Shortage<'a>> {
    let mut chain = iter::successors(Some(error), |error| cause(*error)).take(LONGEST_CHAIN);
    let is_plain = |error| {
        find::<TryReserveError>(error).is_some()
            || find::<io::Error>(error).is_some_and(|io| io.kind() == io::ErrorKind::OutOfMemory)
    };
    let ours = chain.clone().find_map(find::<OutOfMemory>);
    (ours.is_some() || chain.any(is_plain)).then_some(Shortage(ours))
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
