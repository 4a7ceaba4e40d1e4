//! Marking a stretch of synchronous code: as covered, as ignored, or with a label.
//!
//! These take closures and there is no guard form: a guard held across `.await` would cover
//! whichever task the thread runs next.

mod context;

pub use context::{Context, FutureExt, InContext, InRetryScope};

use crate::ambient::{Ambient, ScopeOrigin};
use crate::dispatch;

/// Runs `step` once inside a retry scope, for engines that have their own retry loop.
///
/// Scopes nest, and a panic leaves the scope. A thread or task that `step` spawns is outside
/// it unless it is handed a [`Context`](crate::Context), even if a runtime runs it on this thread.
#[track_caller]
#[inline]
pub fn scope<T, Step: FnOnce() -> T>(step: Step) -> T {
    open(ScopeOrigin::of::<Step>()).run_scope(step)
}

/// The state inside a new scope. Tells the recorder of it.
#[inline]
pub(crate) fn open(origin: ScopeOrigin) -> Ambient {
    let outside = dispatch::ambient();
    dispatch::opening(origin);
    outside.inside(origin)
}

/// Whether the calling code is inside a retry scope.
///
/// ```
/// assert!(!retry_coverage::in_scope());
/// assert!(retry_coverage::scope(retry_coverage::in_scope));
/// ```
#[inline]
pub fn in_scope() -> bool {
    dispatch::ambient().depth > 0
}

/// Whether the calling code runs again because an earlier attempt ran out of memory.
///
/// It is true from the second attempt of any scope around the caller. After a split, it is true
/// until a piece succeeds. [`scope`] makes one attempt, so it knows nothing of an engine's own loop.
///
/// ```
/// use retry_coverage::{Kind, OutOfMemory, is_retry, with_retry};
///
/// let rows = with_retry(|| if is_retry() { Ok(10) } else { Err(OutOfMemory::new(Kind::Host, 80)) });
/// assert_eq!(rows.unwrap(), 10);
/// ```
#[inline]
pub fn is_retry() -> bool {
    dispatch::ambient().is_retry
}

/// Runs `step` under a label, which splits the report by query or phase.
///
/// The innermost label wins, and the empty name means no label.
#[inline]
pub fn label<T>(name: impl AsRef<str>, step: impl FnOnce() -> T) -> T {
    Ambient { label: dispatch::intern(name.as_ref()), ..dispatch::ambient() }.run(step)
}

/// Runs `step` without recording its allocations. For fixtures and assertions.
#[inline]
pub fn ignore<T>(step: impl FnOnce() -> T) -> T {
    Ambient { ignored: true, ..dispatch::ambient() }.run(step)
}
