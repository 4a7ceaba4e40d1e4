//! A spill that fails or panics is its owner's problem.

use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use retry_coverage::{Cause, OutOfMemory, with_retry};

use crate::fixtures::{FULL, bounded, cache_with, let_others_block, patient_pool};

fn fails() -> io::Result<()> {
    Err(io::Error::other("disk full"))
}

fn source(error: &OutOfMemory) -> (Cause, String) {
    (error.cause(), error.source().unwrap().to_string())
}

#[test]
fn a_bystander_waits_and_the_owner_gets_the_error() {
    bounded(|| {
        let panics = || panic!("spill bug");
        let spills: [(fn() -> _, _); 2] =
            [(fails, "disk full"), (panics, "the spill callback panicked: spill bug")];
        for (spill, message) in spills {
            let (pool, (asked, was_asked)) = (patient_pool(100), mpsc::channel());
            let (owner, other) = (pool.task(), pool.task());
            let broken =
                cache_with(&owner, &[90], move |_| asked.send(()).map_or(Ok(()), |()| spill()));
            let bystander = thread::spawn(move || with_retry(|| other.consumer("other").grant(20)));
            was_asked.recv().unwrap();
            let_others_block();
            let error = with_retry(|| broken.grant(20)).unwrap_err();
            assert_eq!(source(&error), (Cause::SpillFailed, message.into()));
            drop(broken);
            assert_eq!(bystander.join().unwrap().unwrap().bytes(), 20);
        }
    });
}

#[test]
fn an_owner_that_asks_for_no_more_hears_of_it_when_it_closes() {
    let pool = patient_pool(100);
    let (owner, other) = (pool.task(), pool.task());
    let _broken = cache_with(&owner, &[90], |_| fails());
    assert_eq!(other.consumer("other").try_grant(20).unwrap_err().cause(), Cause::RollBack);
    let told = owner.close(Duration::ZERO).spill_error.unwrap();
    assert_eq!(source(&told), (Cause::SpillFailed, "disk full".into()));
}

#[test]
fn a_tasks_retry_gives_the_error_of_a_spill_between_attempts() {
    let task = patient_pool(100).task();
    let _broken = cache_with(&task, &[90], |_| fails());
    let failure = task.retry().run(&mut (), |()| Err::<(), _>(FULL)).unwrap_err();
    assert_eq!((failure.attempts(), failure.error()), (1, &FULL));
    assert_eq!(source(failure.spill_error().unwrap()), (Cause::SpillFailed, "disk full".into()));
    assert!(failure.to_string().contains("disk full"), "{failure}");
    assert!(failure.source().unwrap().source().unwrap().is::<io::Error>());
}
