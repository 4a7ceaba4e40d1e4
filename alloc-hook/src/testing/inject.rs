//! Failure injection inside a test, without the `retry-coverage inject` command.
//!
//! Only *fallible* requests are failed, so the process never aborts: `try_reserve` and its like,
//! a pool's grants and pages, and [`check_alloc`](crate::check_alloc). These functions need the
//! allocator installed, and work whether or not recording is on. They reach the calling thread
//! and whatever is handed its [`Context`](crate::Context), and so no other test.

use super::assert::tracked;
use crate::recorder::tracking::{Reach, Rule};
use crate::{Cause, recorder};

/// Runs `step`, and fails its next `attempts` fallible requests inside a retry scope.
///
/// Each failure ends an attempt, and the scope runs it again without splitting.
///
/// # Panics
/// If `step` made fewer such requests, since that proves nothing.
///
/// ```
/// retry_coverage::install!();
///
/// # fn main() {
/// let (mut column, mut attempts) = (Vec::<u8>::new(), 0);
/// retry_coverage::inject::force_retries(2, || {
///     retry_coverage::with_retry(|| {
///         attempts += 1;
///         column.try_reserve(100)
///     })
/// })
/// .unwrap();
/// assert_eq!(attempts, 3);
/// # }
/// ```
#[track_caller]
pub fn force_retries<T>(attempts: usize, step: impl FnOnce() -> T) -> T {
    force(Cause::RollBack, attempts, "a retry scope", step)
}

/// Like [`force_retries`], but each failure makes the scope split its input. Scopes that cannot
/// split are left alone.
#[track_caller]
pub fn force_splits<T>(attempts: usize, step: impl FnOnce() -> T) -> T {
    force(Cause::Split, attempts, "a scope that can split", step)
}

#[track_caller]
fn force<T>(cause: Cause, count: usize, place: &str, step: impl FnOnce() -> T) -> T {
    let (output, seen) = tracked(Rule::Fail { cause, after: 0, count }, Reach::Context, step);
    // `with_retry` never takes the cause, which would then steer this thread's next failure.
    recorder::take_forced();
    assert!(
        seen.fallible >= count,
        "only {} of {count} failures were injected: no more fallible requests were made inside {place}",
        seen.fallible
    );
    output
}

/// Runs `step` once for each of its fallible requests, failing that one, and then once more with
/// none failing. Returns the number of failures. Put the assertions in `step`.
///
/// # Panics
/// If `step` makes no fallible request, or more than a million. [`fail_each_allocation_if_any`]
/// accepts a step that makes none.
///
/// ```
/// retry_coverage::install!();
///
/// # fn main() {
/// let failures = retry_coverage::inject::fail_each_allocation(|| {
///     let (mut keys, mut values) = (Vec::<u8>::new(), Vec::<u8>::new());
///     retry_coverage::with_retry(|| keys.try_reserve(10).and(values.try_reserve(10))).unwrap();
/// });
/// assert_eq!(failures, 2);
/// # }
/// ```
#[track_caller]
pub fn fail_each_allocation(step: impl FnMut()) -> usize {
    let failures = fail_each_allocation_if_any(step);
    assert!(
        failures > 0,
        "nothing was injected: the closure made no fallible request, or the optimiser removed it; \
         `fail_each_allocation_if_any` accepts that"
    );
    failures
}

/// Like [`fail_each_allocation`], but a step with no fallible request runs once and gives zero.
///
/// It suits a loop over many inputs, of which only some need memory. Assert that the sum is above
/// zero, or the loop may have proven nothing.
///
/// # Panics
/// If `step` makes more than a million fallible requests.
#[track_caller]
#[must_use = "zero failures prove nothing"]
pub fn fail_each_allocation_if_any(mut step: impl FnMut()) -> usize {
    /// Says which run panicked.
    struct Run(usize);
    impl Drop for Run {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!(
                    "retry-coverage: that was the run that fails fallible request {}",
                    self.0 + 1
                );
            }
        }
    }
    for after in 0..=1_000_000 {
        let run = Run(after);
        let ((), seen) = tracked(
            Rule::Fail { cause: Cause::Allocator, after, count: 1 },
            Reach::Context,
            &mut step,
        );
        drop(run);
        if seen.fallible <= after {
            return after;
        }
    }
    panic!("the closure makes more than a million fallible requests; give it a smaller input")
}
