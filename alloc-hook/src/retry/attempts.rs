//! Deciding what follows a failed attempt. The sync and the async loops share it.

use super::recognise::Recognise;
use super::{Retry, RetryFailure};
use crate::ambient::Attempt;
use crate::pool::TaskHandle;
use crate::{Cause, ignore, recorder};

pub(super) enum Next<E> {
    Again,
    /// With the failure to return if the input turns out not to split.
    Split(RetryFailure<E>),
    Fail(RetryFailure<E>),
}

/// The failures since a step last succeeded.
pub(super) struct Attempts<E> {
    first: Option<E>,
    total: u32,
    on_this_input: u32,
    /// The last failure came from a pool that is waiting for other tasks.
    pub should_wait: bool,
    /// A pool asked for the split, and other tasks may yet make room for the input as it is.
    pub may_fit_whole: bool,
}

impl<E> Attempts<E> {
    #[inline]
    pub fn new() -> Self {
        Self { first: None, total: 0, on_this_input: 0, should_wait: false, may_fit_whole: false }
    }

    #[inline]
    pub fn next(&self, can_split: bool) -> Attempt {
        Attempt { can_split, is_retry: self.total > 0 }
    }

    /// Frees memory where it can, and says what to do. The state has been restored.
    #[cold]
    pub fn failed<M, R: Recognise<E, M>>(
        &mut self,
        retry: &Retry<'_, R>,
        error: E,
        can_split: bool,
    ) -> Next<E> {
        self.total += 1;
        self.on_this_input += 1;
        let forced = recorder::take_forced();
        let Some(shortage) = retry.recognise.shortage(&error) else {
            return Next::Fail(self.failure(retry, error));
        };
        let cause = forced.unwrap_or(shortage.cause());
        self.should_wait = (cause == Cause::RollBack || R::HIDES_CAUSE) && forced.is_none();
        // A pool has spilled already. Another allocator knows nothing of the task's consumers.
        let spilled = retry.task.filter(|_| cause == Cause::Allocator);
        let freed = match spilled.map_or(Ok(false), TaskHandle::spill_between_attempts) {
            Ok(freed) => freed,
            Err(spill) => {
                let spill = Some(ignore(|| Box::new(spill)));
                return Next::Fail(RetryFailure { spill, ..self.failure(retry, error) });
            }
        };
        let is_spent = self.on_this_input >= retry.attempts || cause == Cause::TooLarge;
        let is_stuck =
            cause == Cause::Split || cause == Cause::Allocator && !freed && self.on_this_input > 1;
        self.may_fit_whole = cause == Cause::Split && forced.is_none() && !is_spent;
        if cause.is_final() || is_spent && !can_split {
            Next::Fail(self.failure(retry, error))
        } else if can_split && (is_spent || is_stuck) {
            Next::Split(self.failure(retry, error))
        } else {
            self.first.get_or_insert(error);
            Next::Again
        }
    }

    /// Goes on from a [`Next::Split`] with a smaller input or with the same.
    pub fn resume(&mut self, failure: RetryFailure<E>, is_smaller: bool) {
        self.first = failure.first.or(Some(failure.last));
        if is_smaller {
            self.on_this_input = 0;
        }
    }

    fn failure<M>(&mut self, retry: &Retry<'_, impl Recognise<E, M>>, last: E) -> RetryFailure<E> {
        let in_error =
            retry.recognise.shortage(&last).and_then(|shortage| Some(shortage.0?.largest.clone()));
        let largest = retry.task.map(|task| task.largest()).or(in_error).unwrap_or_default();
        RetryFailure { last, first: self.first.take(), attempts: self.total, largest, spill: None }
    }
}
