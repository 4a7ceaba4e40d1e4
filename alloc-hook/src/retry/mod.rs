//! Running a step again when it runs out of memory.

mod attempts;
mod checkpoint;
mod failure;
mod policy;
mod recognise;
mod run;
mod split;

pub use checkpoint::Checkpoint;
pub use failure::RetryFailure;
pub use policy::Retry;
pub use recognise::{BySource, ByTest, RetryError};
pub use split::{AsyncPieces, Split, with_split};

use crate::ambient::{Ambient, ScopeOrigin};
use crate::dispatch;
use crate::{Cause, scope};

const ATTEMPTS: u32 = 8;

/// Runs `step` in a retry scope, and again when it runs out of memory, 8 times at most.
///
/// Any other error is returned at once. [`RetryError`] says what counts as out-of-memory.
/// `step` must be safe to repeat, and must allocate fallibly: `Vec::push` aborts the process
/// inside a scope as it does outside.
///
/// A failed attempt frees what it held, and a [`Pool`](crate::pool::Pool) spills and waits within
/// the next. [`Retry`] also restores state, splits, and runs async steps.
///
/// ```
/// let mut column: Vec<u64> = Vec::new();
/// retry_coverage::with_retry(|| column.try_reserve(1024))?;
/// # Ok::<(), std::collections::TryReserveError>(())
/// ```
#[track_caller]
#[inline]
pub fn with_retry<T, E: RetryError<Marker>, Marker>(
    step: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let may_pass = |cause: Cause| !cause.is_final() && cause != Cause::TooLarge;
    with_retry_if(
        |error: &E| error.shortage().is_some_and(|shortage| may_pass(shortage.cause())),
        step,
    )
}

/// [`with_retry`] with your own test for out-of-memory.
///
/// Use it for an engine's own error type, and for `#[error(transparent)]`, which hides the
/// wrapped error from the `source()` chain.
///
/// ```
/// enum EngineError { ResourcesExhausted, Syntax }
///
/// let rows = retry_coverage::with_retry_if(
///     |error| matches!(error, EngineError::ResourcesExhausted),
///     || Ok(3),
/// );
/// assert!(matches!(rows, Ok(3)));
/// ```
#[track_caller]
#[inline]
pub fn with_retry_if<T, E, Step: FnMut() -> Result<T, E>>(
    is_out_of_memory: impl FnMut(&E) -> bool,
    mut step: Step,
) -> Result<T, E> {
    // Passing the whole `Result` on would copy an error's worth of bytes on success too.
    scope::open(ScopeOrigin::retrying::<Step>()).run_scope(|| match step() {
        Ok(output) => Ok(output),
        Err(error) => again(error, is_out_of_memory, step),
    })
}

#[cold]
#[inline(never)]
fn again<T, E>(
    mut error: E,
    mut is_out_of_memory: impl FnMut(&E) -> bool,
    mut step: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    Ambient { is_retry: true, ..dispatch::ambient() }.run(|| {
        for _ in 1..ATTEMPTS {
            if !is_out_of_memory(&error) {
                break;
            }
            // The error may own memory that the next attempt needs.
            drop(error);
            match step() {
                Ok(output) => return Ok(output),
                Err(next) => error = next,
            }
        }
        Err(error)
    })
}
