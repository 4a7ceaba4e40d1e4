//! `Retry`: the loop with state, a task to spill, and async steps.

use std::task::Poll;

use super::attempts::{Attempts, Next};
use super::recognise::{BySource, ByTest, Recognise};
use super::{ATTEMPTS, Checkpoint, RetryFailure};
use crate::ambient::{Ambient, ScopeOrigin};
use crate::pool::Account;
use crate::{InRetryScope, scope};

/// Runs a step in a retry scope, and puts its state back after each attempt that fails.
///
/// One from [`Task::retry`](crate::pool::Task::retry) also spills the task's consumers between
/// attempts. A step without state takes `&mut ()`.
///
/// ```
/// use retry_coverage::Retry;
///
/// let mut squares: Vec<u64> = Vec::new();
/// Retry::new().run(&mut squares, |squares| {
///     (0..100).try_for_each(|n| squares.try_reserve(1).map(|()| squares.push(n * n)))
/// })?;
/// assert_eq!(squares.len(), 100);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry<'a, R = BySource> {
    pub(super) attempts: u32,
    pub(super) task: Option<&'a Account>,
    pub(super) recognise: R,
}

impl Default for Retry<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Retry<'a> {
    /// Makes up to 8 attempts, on the errors that [`RetryError`](crate::RetryError) lists.
    pub const fn new() -> Self {
        Self { attempts: ATTEMPTS, task: None, recognise: BySource }
    }

    pub(crate) fn for_task(task: &'a Account) -> Self {
        Self { task: Some(task), ..Self::new() }
    }
}

impl<'a, R> Retry<'a, R> {
    /// The most attempts on one input. There is always one.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Takes an engine's own test for out-of-memory.
    pub fn when<E, F: Fn(&E) -> bool>(self, is_out_of_memory: F) -> Retry<'a, ByTest<F>> {
        Retry { attempts: self.attempts, task: self.task, recognise: ByTest(is_out_of_memory) }
    }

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
        let (origin, mut attempts) = (ScopeOrigin::of::<Step>(), Attempts::new());
        loop {
            let error = match attempt(origin, false, state, &mut step) {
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
    /// The step should ask a pool with `try_grant` and `try_page`, which never block. With a
    /// task, the wait for other tasks' memory then happens here, between attempts.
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
        let origin = ScopeOrigin::of::<Step>();
        async move {
            let mut attempts = Attempts::new();
            loop {
                let saved = state.checkpoint();
                let error = match InRetryScope::new(origin, false, step(state)).await {
                    Ok(output) => return Ok(output),
                    Err(error) => error,
                };
                state.restore(saved);
                if let Next::Split(failure) | Next::Fail(failure) =
                    attempts.failed(&self, error, false)
                {
                    return Err(failure);
                }
                pause(self.task.filter(|_| attempts.should_wait)).await;
            }
        }
    }
}

#[inline]
pub(super) fn attempt<S: Checkpoint, T, E>(
    origin: ScopeOrigin,
    can_split: bool,
    state: &mut S,
    step: impl FnOnce(&mut S) -> Result<T, E>,
) -> Result<T, E> {
    let saved = state.checkpoint();
    match (Ambient { can_split, ..scope::open(origin) }).run_scope(|| step(state)) {
        Ok(output) => Ok(output),
        Err(error) => {
            state.restore(saved);
            Err(error)
        }
    }
}

/// Lets other futures run, and waits until the task's pool has the room that it lacked.
pub(super) async fn pause(task: Option<&Account>) {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    if let Some(task) = task {
        task.room().await;
    }
}
