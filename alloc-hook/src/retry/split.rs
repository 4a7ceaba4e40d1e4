//! Halving an input that a retry cannot get through.

use std::marker::PhantomData;
use std::ops::Range;

use super::attempts::{Attempts, Next};
use super::recognise::{BySource, Recognise};
use super::run::pause;
use super::{Checkpoint, Retry, RetryError, RetryFailure};
use crate::ambient::ScopeOrigin;
use crate::ignore;

/// An input that a step can take in halves.
pub trait Split: Sized {
    /// Keeps the first half and returns the second, or `None` if it is too small to split.
    fn split_half(&mut self) -> Option<Self>;
}

impl<T> Split for &[T] {
    fn split_half(&mut self) -> Option<Self> {
        (self.len() > 1).then(|| self.split_off(self.len() / 2..))?
    }
}

impl Split for Range<usize> {
    fn split_half(&mut self) -> Option<Self> {
        let middle = self.start + self.len() / 2;
        (self.len() > 1).then(|| middle..std::mem::replace(&mut self.end, middle))
    }
}

/// Does not split if there is no memory for the second half.
impl<T> Split for Vec<T> {
    fn split_half(&mut self) -> Option<Self> {
        let (middle, mut second) = (self.len() / 2, Vec::new());
        (middle > 0 && ignore(|| second.try_reserve_exact(self.len() - middle)).is_ok())
            .then_some(())?;
        second.extend(self.drain(middle..));
        Some(second)
    }
}

/// No input has more halvings in it, whatever its `split_half` says.
const DEEPEST: u32 = usize::BITS;

/// The pieces that are left, and the failures since the last one that went through.
struct Pieces<I, E> {
    /// Each with the number of splits that made it.
    current: Option<(I, u32)>,
    /// The last is the next.
    later: Vec<(I, u32)>,
    attempts: Attempts<E>,
}

impl<I: Split, E> Pieces<I, E> {
    fn new(input: I) -> Self {
        Self { current: Some((input, 0)), later: Vec::new(), attempts: Attempts::new() }
    }

    /// What to yield after an attempt on the current piece, or `None` to make another.
    fn after<T, M>(
        &mut self,
        retry: &Retry<'_, impl Recognise<E, M>>,
        outcome: Result<T, E>,
    ) -> Option<Result<T, RetryFailure<E>>> {
        let failure = match outcome.map_err(|error| self.attempts.failed(retry, error, true)) {
            Ok(output) => {
                (self.current, self.attempts) = (self.later.pop(), Attempts::new());
                return Some(Ok(output));
            }
            Err(Next::Again) => return None,
            Err(Next::Split(failure)) if self.split().is_some() => {
                self.attempts.resume(failure, true);
                return None;
            }
            Err(Next::Split(failure)) if self.attempts.may_fit_whole => {
                self.attempts.resume(failure, false);
                return None;
            }
            Err(Next::Split(failure) | Next::Fail(failure)) => failure,
        };
        (self.current, self.later) = (None, Vec::new());
        Some(Err(failure))
    }

    fn split(&mut self) -> Option<()> {
        let (piece, depth) = self.current.as_mut().filter(|(_, depth)| *depth < DEEPEST)?;
        ignore(|| self.later.try_reserve(1)).ok()?;
        *depth += 1;
        self.later.push((piece.split_half()?, *depth));
        Some(())
    }
}

/// Runs `step` on `input` in a retry scope, and on its halves when a retry cannot help.
///
/// It yields one output per piece, in order, and nothing after an error. [`Retry::split`] also
/// restores state.
///
/// ```
/// use retry_coverage::{Kind, OutOfMemory, with_split};
///
/// let sums = with_split(&[1, 2, 3, 4][..], |rows| match rows.len() {
///     ..=2 => Ok(rows.iter().sum::<u32>()),
///     _ => Err(OutOfMemory::new(Kind::Device, rows.len())),
/// });
/// assert_eq!(sums.collect::<Result<Vec<_>, _>>()?, [3, 7]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn with_split<I: Split, T, E: RetryError<M>, M, Step>(
    input: I,
    mut step: Step,
) -> impl Iterator<Item = Result<T, RetryFailure<E>>>
where
    Step: FnMut(&I) -> Result<T, E>,
{
    let (origin, mut pieces) = (ScopeOrigin::splitting::<Step>(), Pieces::new(input));
    std::iter::from_fn(move || {
        Retry::new().next_piece(origin, &mut pieces, &mut (), &mut |(), piece| step(piece))
    })
}

impl<'a, R> Retry<'a, R> {
    /// Like [`with_split`], and puts `state` back after each attempt that fails.
    #[track_caller]
    pub fn split<S: Checkpoint, I: Split, T, E, M, Step>(
        self,
        state: &mut S,
        input: I,
        mut step: Step,
    ) -> impl Iterator<Item = Result<T, RetryFailure<E>>>
    where
        Step: FnMut(&mut S, &I) -> Result<T, E>,
        R: Recognise<E, M>,
    {
        let (origin, mut pieces) = (ScopeOrigin::splitting::<Step>(), Pieces::new(input));
        std::iter::from_fn(move || self.next_piece(origin, &mut pieces, state, &mut step))
    }

    /// [`split`](Self::split) for an async step, which waits as in [`run_async`](Self::run_async).
    #[track_caller]
    pub fn split_async<S: Checkpoint, I: Split, T, E, M, Step>(
        self,
        state: &'a mut S,
        input: I,
        step: Step,
    ) -> AsyncPieces<'a, S, I, E, Step, M, R>
    where
        Step: AsyncFnMut(&mut S, &I) -> Result<T, E>,
        R: Recognise<E, M>,
    {
        AsyncPieces {
            retry: self,
            origin: ScopeOrigin::splitting::<Step>(),
            pieces: Pieces::new(input),
            state,
            step,
            marker: PhantomData,
        }
    }

    fn next_piece<S: Checkpoint, I: Split, T, E, M>(
        &self,
        origin: ScopeOrigin,
        pieces: &mut Pieces<I, E>,
        state: &mut S,
        step: &mut impl FnMut(&mut S, &I) -> Result<T, E>,
    ) -> Option<Result<T, RetryFailure<E>>>
    where
        R: Recognise<E, M>,
    {
        loop {
            let (piece, _) = pieces.current.as_ref()?;
            let outcome =
                self.attempt(origin, pieces.attempts.next(true), state, |state| step(state, piece));
            if let item @ Some(_) = pieces.after(self, outcome) {
                return item;
            }
        }
    }
}

/// The outputs of [`Retry::split_async`].
#[must_use = "no step runs until `next` is awaited"]
pub struct AsyncPieces<'a, S, I, E, Step, M, R = BySource> {
    retry: Retry<'a, R>,
    origin: ScopeOrigin,
    pieces: Pieces<I, E>,
    state: &'a mut S,
    step: Step,
    marker: PhantomData<fn() -> M>,
}

impl<S: Checkpoint, I: Split, E, Step, M, R: Recognise<E, M>> AsyncPieces<'_, S, I, E, Step, M, R> {
    /// The next piece's output, in order. There is none after an error.
    ///
    /// Dropping this future in mid-attempt leaves the state as the step left it.
    pub async fn next<T>(&mut self) -> Option<Result<T, RetryFailure<E>>>
    where
        Step: AsyncFnMut(&mut S, &I) -> Result<T, E>,
    {
        self.pieces.current.as_ref()?;
        let turn = self.retry.take_turn().await;
        loop {
            let (piece, _) = self.pieces.current.as_ref()?;
            let saved = self.state.checkpoint();
            let outcome = self
                .retry
                .attempt_async(
                    self.origin,
                    self.pieces.attempts.next(true),
                    (self.step)(self.state, piece),
                )
                .await;
            if outcome.is_err() {
                self.state.restore(saved);
            }
            if let item @ Some(_) = self.pieces.after(&self.retry, outcome) {
                return item;
            }
            pause(turn.as_ref().filter(|_| self.pieces.attempts.should_wait)).await;
        }
    }
}
