//! Carrying scope and label to other threads, and through the polls of a future.

use std::pin::Pin;
use std::task::{self, Poll};

use crate::ambient::{Ambient, Attempt, RunningScope, ScopeOrigin};
use crate::{dispatch, scope};

/// A snapshot of the calling code's scope, label and [`ignore`](crate::ignore).
///
/// It covers code only while the innermost scope in which it was taken is still running.
///
/// ```
/// use retry_coverage::{Context, scope};
///
/// let depth_in = |context: Context| {
///     std::thread::spawn(move || context.run(|| Context::current().depth())).join().unwrap()
/// };
/// assert_eq!(scope(|| depth_in(Context::current())), 1);
/// assert_eq!(depth_in(scope(Context::current)), 0);
/// ```
#[derive(Clone, Debug)]
pub struct Context(Ambient);

impl Context {
    /// The context of the calling code.
    pub fn current() -> Self {
        Self(Ambient { test: dispatch::current_test(), ..dispatch::ambient().lent() })
    }

    /// How many scopes are open. Zero means that an allocation is uncovered.
    pub fn depth(&self) -> usize {
        if self.0.lease.has_ended() { 0 } else { self.0.depth as usize }
    }

    /// Runs `step` in this context instead of the thread's own.
    pub fn run<T>(&self, step: impl FnOnce() -> T) -> T {
        self.0.adopted(dispatch::ambient()).run(step)
    }

    /// Makes every poll of `future` run in this context.
    pub fn wrap<F: Future>(&self, future: F) -> InContext<F> {
        InContext { ambient: self.0, future }
    }
}

/// Puts a future inside a retry scope.
pub trait FutureExt: Future + Sized {
    /// Enters a scope on each poll and leaves it on each return, so the future stays covered
    /// across `.await` and the tasks that run in between are not.
    #[track_caller]
    fn in_retry_scope(self) -> InRetryScope<Self> {
        InRetryScope::new(ScopeOrigin::of::<Self>(), Attempt::default(), self)
    }
}

impl<F: Future> FutureExt for F {}

/// The future of [`Context::wrap`].
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct InContext<F> {
    ambient: Ambient,
    future: F,
}

/// The future of [`FutureExt::in_retry_scope`].
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct InRetryScope<F> {
    origin: ScopeOrigin,
    attempt: Attempt,
    /// `Some` from the first poll to the last.
    running: Option<RunningScope>,
    future: F,
}

impl<F> InRetryScope<F> {
    pub(crate) fn new(origin: ScopeOrigin, attempt: Attempt, future: F) -> Self {
        Self { origin, attempt, running: None, future }
    }
}

#[allow(unsafe_code, reason = "pin projection without a dependency")]
impl<F: Future> Future for InContext<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, waker: &mut task::Context<'_>) -> Poll<F::Output> {
        let ambient = self.ambient.adopted(dispatch::ambient());
        // SAFETY: `future` is never moved out, and the type has no `Drop` or `Unpin` of its own.
        let future = unsafe { self.map_unchecked_mut(|this| &mut this.future) };
        ambient.run(|| future.poll(waker))
    }
}

#[allow(unsafe_code, reason = "pin projection without a dependency")]
impl<F: Future> Future for InRetryScope<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, waker: &mut task::Context<'_>) -> Poll<F::Output> {
        // SAFETY: only `running` is written through this reference.
        let Self { origin, attempt, running, future } = unsafe { self.get_unchecked_mut() };
        // SAFETY: `future` is never moved out, and the type has no `Drop` or `Unpin` of its own.
        let future = unsafe { Pin::new_unchecked(future) };
        // A nested scope counts once, however often it is polled.
        let inside = if running.is_some() {
            dispatch::ambient().inside(*origin)
        } else {
            scope::open(*origin)
        };
        let turn = running.get_or_insert_default().take_turn();
        let outcome = inside.attempting(*attempt).run(|| future.poll(waker));
        drop(turn);
        running.take_if(|_| outcome.is_ready());
        outcome
    }
}
