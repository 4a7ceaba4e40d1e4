//! The loops of [`Retry`], sync and async.

use std::task::Poll;

use super::attempts::{Attempts, Next};
use super::recognise::Recognise;
use super::{Checkpoint, Retry, RetryFailure};
use crate::ambient::{Attempt, ScopeOrigin};
use crate::pool::AsyncStep;
use crate::{InRetryScope, scope};

impl<R> Retry<'_, R> {
    /// Runs `step` until it succeeds, fails for another reason, or has used up its attempts.
    #[track_caller]
    pub fn run<S: Checkpoint, T, E, M, Step>(
        &self,
        state: &mut S,
        mut step: Step,
    ) -> Result<T, RetryFailure<E>>
    where
        Step: FnMut(&mut S) -> Result<T, E>,
        R: Recognise<E, M>,
    {
        let (origin, mut attempts) = (ScopeOrigin::retrying::<Step>(), Attempts::new());
        loop {
            let error = match self.attempt(origin, attempts.next(false), state, &mut step) {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            if let Next::Split(failure) | Next::Fail(failure) = attempts.failed(self, error, false)
            {
                return Err(failure);
            }
        }
    }

    /// [`run`](Self::run) for an async step, on any runtime.
    ///
    /// The step should ask a pool with `try_grant` and `try_page_within`, which never block. With
    /// a task, the wait for other tasks' memory then happens here, between attempts.
    #[track_caller]
    pub fn run_async<S: Checkpoint, T, E, M, Step>(
        self,
        state: &mut S,
        mut step: Step,
    ) -> impl Future<Output = Result<T, RetryFailure<E>>>
    where
        Step: AsyncFnMut(&mut S) -> Result<T, E>,
        R: Recognise<E, M>,
    {
        let origin = ScopeOrigin::retrying::<Step>();
        async move {
            let (mut attempts, turn) = (Attempts::new(), self.take_turn().await);
            loop {
                let saved = state.checkpoint();
                let error =
                    match self.attempt_async(origin, attempts.next(false), step(state)).await {
                        Ok(output) => return Ok(output),
                        Err(error) => error,
                    };
                state.restore(saved);
                if let Next::Split(failure) | Next::Fail(failure) =
                    attempts.failed(&self, error, false)
                {
                    return Err(failure);
                }
                pause(turn.as_ref().filter(|_| attempts.should_wait)).await;
            }
        }
    }
}

impl<'a, R> Retry<'a, R> {
    #[inline]
    pub(super) fn attempt<S: Checkpoint, T, E>(
        &self,
        origin: ScopeOrigin,
        attempt: Attempt,
        state: &mut S,
        step: impl FnOnce(&mut S) -> Result<T, E>,
    ) -> Result<T, E> {
        let saved = state.checkpoint();
        self.task.inspect(|task| task.entering(origin));
        match scope::open(origin).attempting(attempt).run_scope(|| step(state)) {
            Ok(output) => Ok(output),
            Err(error) => {
                state.restore(saved);
                Err(error)
            }
        }
    }

    pub(super) fn attempt_async<F: Future>(
        &self,
        origin: ScopeOrigin,
        attempt: Attempt,
        step: F,
    ) -> InRetryScope<F> {
        self.task.inspect(|task| task.entering(origin));
        InRetryScope::new(origin, attempt, step)
    }

    pub(super) fn take_turn(&self) -> impl Future<Output = Option<AsyncStep<'a>>> + use<'a, R> {
        let task = self.task;
        async move { Some(AsyncStep::begin(task?).await) }
    }
}

/// Lets other futures run, and waits until the task's pool has the room that it lacked.
pub(super) async fn pause(step: Option<&AsyncStep<'_>>) {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    if let Some(step) = step {
        step.room().await;
    }
}
