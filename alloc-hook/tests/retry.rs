//! Which errors are retried, and how deep the scope is. Needs no feature.

use std::collections::TryReserveError;
use std::error::Error;
use std::sync::Arc;
use std::{io, panic};

use retry_coverage::{
    BySource, ByTest, Context, Kind, OutOfMemory, Retry, RetryError, scope, with_retry,
    with_retry_if,
};

const ATTEMPTS: u32 = 8;
const FULL: OutOfMemory = OutOfMemory::new(Kind::Device, 64);

#[derive(Debug, thiserror::Error)]
enum EngineError {
    #[error("cannot sort")]
    Sort(#[source] TryReserveError),
    #[error("a shared input failed")]
    Shared(#[source] Arc<OutOfMemory>),
    #[error("an operator failed")]
    Operator(#[source] Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    Transparent(OutOfMemory),
    #[error("out of memory")]
    OnlySaysSo,
}

fn refused() -> TryReserveError {
    Vec::<u8>::new().try_reserve(usize::MAX).unwrap_err()
}

/// How often a step that always fails with this error is run.
fn attempts<E: RetryError<Marker>, Marker>(error: impl Fn() -> E) -> u32 {
    let mut attempts = 0;
    let outcome: Result<(), E> = with_retry(|| {
        attempts += 1;
        Err(error())
    });
    assert!(outcome.is_err());
    attempts
}

fn depth() -> usize {
    Context::current().depth()
}

#[test]
fn each_kind_of_out_of_memory_is_retried_a_bounded_number_of_times() {
    assert_eq!(attempts(refused), ATTEMPTS);
    assert_eq!(attempts(|| FULL), ATTEMPTS);
    assert_eq!(attempts(|| io::Error::from(io::ErrorKind::OutOfMemory)), ATTEMPTS);
}

#[test]
fn out_of_memory_is_found_in_boxes_and_anyhow() {
    assert_eq!(attempts(|| Box::new(FULL)), ATTEMPTS);
    assert_eq!(attempts(|| Box::<dyn Error>::from(FULL)), ATTEMPTS);
    assert_eq!(attempts(|| Box::new(FULL) as Box<dyn Error + Send>), ATTEMPTS);
    assert_eq!(attempts(|| Box::<dyn Error + Send + Sync>::from(refused())), ATTEMPTS);
    assert_eq!(attempts(|| anyhow::Error::new(FULL)), ATTEMPTS);
    assert_eq!(attempts(|| anyhow::Error::new(refused()).context("sort").context("q1")), ATTEMPTS);
}

#[test]
fn out_of_memory_is_found_along_the_source_chain() {
    assert_eq!(attempts(|| EngineError::Sort(refused())), ATTEMPTS);
    assert_eq!(attempts(|| EngineError::Shared(Arc::new(FULL))), ATTEMPTS);
    assert_eq!(attempts(|| EngineError::Operator(io::Error::other(FULL).into())), ATTEMPTS);
}

#[test]
fn other_errors_are_returned_at_once() {
    assert_eq!(attempts(|| io::Error::from(io::ErrorKind::NotFound)), 1);
    assert_eq!(attempts(|| EngineError::OnlySaysSo), 1);
    assert_eq!(attempts(|| anyhow::anyhow!("out of memory")), 1);
}

#[test]
fn a_source_chain_that_loops_is_not_out_of_memory() {
    #[derive(Debug)]
    struct Loop;
    impl std::fmt::Display for Loop {
        fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("loop")
        }
    }
    impl Error for Loop {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self)
        }
    }
    assert_eq!(attempts(|| Loop), 1);
}

#[test]
fn the_first_outcome_that_is_not_out_of_memory_is_returned() {
    let mut outcomes = [Err(FULL), Err(FULL), Ok(1), Ok(2)].into_iter();
    assert_eq!(with_retry(|| outcomes.next().unwrap()), Ok(1));

    let mut errors = [io::ErrorKind::OutOfMemory, io::ErrorKind::NotFound].into_iter();
    let outcome = with_retry(|| io::Result::<()>::Err(errors.next().unwrap().into()));
    assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::NotFound);
}

#[test]
fn the_users_own_test_sees_through_a_transparent_error() {
    assert_eq!(attempts(|| EngineError::Transparent(FULL)), 1);

    let mut errors = [EngineError::Transparent(FULL), EngineError::Sort(refused())].into_iter();
    let outcome: Result<(), _> = with_retry_if(
        |error| matches!(error, EngineError::Transparent(_)),
        || Err(errors.next().unwrap()),
    );
    assert!(matches!(outcome, Err(EngineError::Sort(_))));
}

#[test]
fn depth_follows_nesting_and_caught_panics() {
    scope(|| {
        assert_eq!(with_retry(|| io::Result::Ok(depth())).unwrap(), 2);
        assert_eq!(depth(), 1);
        panic::catch_unwind(|| scope(|| scope(|| panic::resume_unwind(Box::new(()))))).unwrap_err();
        assert_eq!(depth(), 1);
    });
    assert_eq!(depth(), 0);
}

#[test]
fn a_context_replaces_the_threads_own_for_one_step() {
    let (outside, ended) = (Context::current(), scope(Context::current));
    let depths = scope(|| {
        let inside = Context::current();
        scope(|| [outside.run(depth), ended.run(depth), inside.run(depth), depth()])
    });
    assert_eq!(depths, [0, 0, 1, 2]);
}

#[test]
fn a_policy_can_be_kept_in_a_field_of_a_named_type() {
    type IsFull = fn(&u8) -> bool;
    struct Engine {
        by_source: Retry<'static, BySource>,
        by_test: Retry<'static, ByTest<IsFull>>,
    }
    let engine = Engine { by_source: Retry::new(), by_test: Retry::new().when(|&code| code == 12) };
    let (mut by_source, mut by_test) = (0, 0);
    fn fail<E>(runs: &mut u32, error: E) -> Result<(), E> {
        *runs += 1;
        Err(error)
    }
    engine.by_source.run(&mut (), |()| fail(&mut by_source, FULL)).unwrap_err();
    engine.by_test.run(&mut (), |()| fail(&mut by_test, 12_u8)).unwrap_err();
    assert_eq!((by_source, by_test), (ATTEMPTS, ATTEMPTS));
}

#[test]
fn a_step_can_ask_whether_it_is_in_a_scope_and_whether_it_runs_again() {
    use retry_coverage::{
        Kind, OutOfMemory, Retry, in_scope, is_retry, scope, with_retry, with_split,
    };

    let seen = std::cell::RefCell::new(Vec::new());
    let step = |fits: bool| {
        seen.borrow_mut().push((in_scope(), is_retry(), scope(is_retry)));
        if fits { Ok(()) } else { Err(OutOfMemory::new(Kind::Host, 8)) }
    };
    let (first, again) = ((true, false, false), (true, true, true));
    with_retry(|| step(is_retry())).unwrap();
    assert_eq!(seen.take(), [first, again]);
    Retry::new().run(&mut (), |()| step(is_retry())).unwrap();
    assert_eq!(seen.take(), [first, again]);
    assert_eq!(with_split(&[1, 2][..], |rows| step(rows.len() == 1)).flatten().count(), 2);
    assert_eq!(seen.take(), [first, again, again, first]);
    assert!(!in_scope() && !is_retry());
}
