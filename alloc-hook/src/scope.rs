//! Marking a stretch of synchronous code: as covered, as ignored, or with a label.
//!
//! These take closures and there is no guard form: a guard held across `.await` would cover
//! whichever task the thread runs next.

use crate::ambient::{Ambient, ScopeOrigin};
use crate::recorder;

/// Runs `step` once inside a retry scope, for engines that have their own retry loop.
///
/// Scopes nest, and a panic leaves the scope. A thread or task that `step` spawns is outside
/// it unless it is handed a [`Context`](crate::Context).
#[track_caller]
#[inline]
pub fn scope<T, Step: FnOnce() -> T>(step: Step) -> T {
    open(ScopeOrigin::of::<Step>()).run_scope(step)
}

/// The state inside a new scope. Tells the recorder if that scope is nested.
#[inline]
pub(crate) fn open(origin: ScopeOrigin) -> Ambient {
    recorder::entered(origin);
    let outside = Ambient::current();
    if let Some(outer) = outside.scope {
        recorder::nested(origin, outer);
    }
    outside.inside(origin)
}

/// Runs `step` without recording its allocations. For fixtures and assertions.
#[inline]
pub fn ignore<T>(step: impl FnOnce() -> T) -> T {
    Ambient { ignored: true, ..Ambient::current() }.run(step)
}

/// Runs `step` under a label, which splits the report by query or phase.
///
/// The innermost label wins, and the empty name means no label.
#[inline]
pub fn label<T>(name: impl AsRef<str>, step: impl FnOnce() -> T) -> T {
    Ambient { label: recorder::intern(name.as_ref()), ..Ambient::current() }.run(step)
}
