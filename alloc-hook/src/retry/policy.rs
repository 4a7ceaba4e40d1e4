//! `Retry`: how many attempts a step gets, on which errors, and what is spilled between them.

use super::ATTEMPTS;
use super::recognise::{BySource, ByTest};
use crate::pool::{PageAllocator, Task, TaskHandle};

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
///
/// `R` says how it knows an out-of-memory error, and is [`BySource`] or [`ByTest`]:
///
/// ```
/// use retry_coverage::{ByTest, Retry};
///
/// fn on_code(code: i32) -> Retry<'static, ByTest<impl Fn(&i32) -> bool>> {
///     Retry::new().when(move |error| *error == code)
/// }
/// let failure = on_code(2).attempts(3).run(&mut (), |_| Err::<(), _>(2)).unwrap_err();
/// assert_eq!(failure.attempts(), 3);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry<'a, R = BySource> {
    pub(super) attempts: u32,
    pub(super) task: Option<&'a TaskHandle>,
    pub(super) recognise: R,
}

impl Default for Retry<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl Retry<'_> {
    /// Makes up to 8 attempts, on the errors that [`RetryError`](crate::RetryError) lists.
    pub const fn new() -> Self {
        Self { attempts: ATTEMPTS, task: None, recognise: BySource }
    }
}

impl<A: PageAllocator> Task<A> {
    /// A [`Retry`] that spills this task's consumers between attempts.
    pub fn retry(&self) -> Retry<'_> {
        Retry { task: Some(&self.handle), ..Retry::new() }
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
}
