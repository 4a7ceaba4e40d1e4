//! `Retry` and `with_split` on one thread.

use std::io;
use std::rc::Rc;

use anyhow::Context as _;
use retry_coverage::{Cause, Kind, OutOfMemory, Retry, Split, with_split};

use crate::fixtures::{FULL, cache, cause, device_pool, patient_pool};

#[test]
fn a_wrapped_error_is_still_restored_and_retried() {
    let (mut state, mut outcomes) = ((vec![0], vec!['a']), [Err(FULL), Ok(())].into_iter());
    let outcome = Retry::new().run(&mut state, |(numbers, letters)| {
        numbers.push(1);
        letters.push('b');
        outcomes.next().unwrap().map_err(io::Error::from).context("sort").context("q1")
    });
    assert_eq!((outcome.is_ok(), state), (true, (vec![0, 1], vec!['a', 'b'])));
}

#[test]
fn a_failure_keeps_the_first_cause_the_attempts_and_the_largest_consumers() {
    let task = patient_pool(100).task();
    let (_held, mut sizes) = (task.consumer("join").grant(70).unwrap(), 1..);
    let step = |_: &mut ()| Err::<(), _>(OutOfMemory::new(Kind::Host, sizes.next().unwrap()));
    let failure = task.retry().attempts(3).run(&mut (), step).unwrap_err();
    assert_eq!((failure.first_cause().bytes(), failure.error().bytes()), (1, 3));
    assert_eq!(failure.largest_consumers().collect::<Vec<_>>(), [("join", 70)]);
    let text = failure.to_string();
    assert!(
        text.starts_with(r#"gave up after 3 attempts; largest consumers: "join" 70"#),
        "{text}"
    );
}

#[test]
fn what_a_retry_cannot_mend_is_returned_at_once_with_the_state_restored() {
    let (task, mut state) = (patient_pool(100).task(), Vec::new());
    let consumer = task.consumer("join");
    let mut ask = |bytes| {
        let step = |state: &mut Vec<_>| {
            state.push(bytes);
            consumer.grant(bytes)
        };
        let failure = task.retry().run(&mut state, step).unwrap_err();
        (failure.attempts(), failure.into_error().cause())
    };
    assert_eq!(ask(101), (1, Cause::TooLarge));
    task.close(Default::default());
    assert_eq!(ask(1), (1, Cause::Closed));
    assert!(state.is_empty());
}

#[test]
fn when_takes_an_engines_own_error() {
    let mut errors = ["full", "full", "syntax", "full"].into_iter();
    let retry = Retry::new().when(|error: &&str| *error == "full");
    let failure = retry.run(&mut (), |()| Err::<(), _>(errors.next().unwrap())).unwrap_err();
    assert_eq!(
        (failure.attempts(), *failure.first_cause(), *failure.error()),
        (3, "full", "syntax")
    );
}

#[test]
fn a_tasks_retry_spills_for_an_allocation_outside_the_pool_before_it_splits() {
    let task = patient_pool(100).task();
    let cache = cache(&task, &[10; 5]);
    let step = |_: &mut (), rows: &std::ops::Range<usize>| match cache.held() {
        ..=20 => Ok(rows.len()),
        _ => Err(FULL),
    };
    let pieces: Vec<_> = task.retry().split(&mut (), 0..8, step).map(Result::unwrap).collect();
    assert_eq!((pieces, cache.held()), (vec![8], 20));
}

#[test]
fn a_failure_at_any_row_loses_and_repeats_none_and_drops_each_resource_once() {
    const ROWS: usize = 13;
    for (bad_row, failures) in (0..ROWS).flat_map(|row| (1..=6).map(move |times| (row, times))) {
        let (resource, mut left, mut output) = (Rc::new(()), failures, Vec::new());
        let input: Vec<_> = (0..ROWS).map(|row| (row, resource.clone())).collect();
        let pieces = Retry::new().split(&mut output, input, |output, rows| {
            for row in rows {
                output.push(row.clone());
                if row.0 == bad_row && left > 0 {
                    left -= 1;
                    return Err(FULL);
                }
            }
            Ok(())
        });
        assert_eq!(pieces.map(Result::unwrap).count() > 1, failures > 1);
        assert!(output.iter().map(|row| row.0).eq(0..ROWS));
        assert_eq!(Rc::strong_count(&resource), 1 + ROWS);
    }
}

#[test]
fn pieces_come_in_order_and_none_follows_an_error() {
    let task = patient_pool(10).task();
    let consumer = task.consumer("join");
    let mut pieces = with_split(&[6, 6, 2, 2, 11, 1][..], |sizes| {
        consumer.grant(sizes.iter().sum()).map(|_| *sizes)
    });
    let good: Vec<_> = pieces.by_ref().take(3).map(Result::unwrap).collect();
    assert_eq!(good, [&[6][..], &[6, 2], &[2]]);
    let failure = pieces.next().unwrap().unwrap_err();
    assert_eq!((failure.first_cause().bytes(), failure.error().bytes()), (12, 11));
    assert!(pieces.next().is_none());
}

#[test]
fn an_input_that_never_gets_smaller_ends_in_an_error() {
    struct Endless;
    impl Split for Endless {
        fn split_half(&mut self) -> Option<Self> {
            Some(Self)
        }
    }
    let pieces = with_split(Endless, |_| Err::<(), _>(FULL));
    let attempts: Vec<_> = pieces.map(|piece| piece.unwrap_err().attempts()).collect();
    assert_eq!(attempts, [2 * (usize::BITS + 1)]);
}

#[test]
fn an_input_too_small_to_split_keeps_its_attempts_when_a_pool_asks_for_a_split() {
    let task = patient_pool(100).task();
    let consumer = task.consumer("join");
    let mut held = consumer.grant(100).unwrap();
    let pieces = with_split(0..1, |_| {
        consumer.grant(50).inspect_err(|error| {
            if error.cause() == Cause::Split {
                held.shrink_to(0);
            }
        })
    });
    assert_eq!(pieces.map(Result::unwrap).count(), 1);
}

#[test]
fn spilled_data_is_kept_when_reading_it_back_runs_out_of_memory() {
    let (pool, _) = device_pool(100, |number, _| number > 10);
    let (task, mut read) = (pool.task(), Vec::new());
    let (reader, on_disk) = (task.consumer("reader"), [1, 2, 3]);
    let mut read_back = |read: &mut Vec<_>| {
        on_disk.iter().try_for_each(|&row| {
            read.push(row);
            reader.page(10).map(drop)
        })
    };
    let outcome = task.retry().run(&mut read, &mut read_back);
    assert_eq!(cause(outcome.map_err(|failure| failure.into_error())), Cause::Allocator);
    assert_eq!((read.len(), pool.used()), (0, 0));
    task.retry().run(&mut read, &mut read_back).unwrap();
    assert_eq!(read, on_disk);
}
