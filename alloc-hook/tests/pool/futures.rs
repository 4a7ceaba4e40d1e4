//! The async forms, spawned on tokio. A blocked thread would hang the current-thread runtime.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use retry_coverage::pool::{Pool, Task};
use retry_coverage::{Cause, OutOfMemory};
use tokio::runtime::Builder;
use tokio::sync::Barrier;
use tokio::task::yield_now;

use crate::fixtures::{bounded, patient_pool};

/// Spawns `count` tasks of a pool of 100 bytes, on one thread and then on several.
fn spawn_all<F>(count: usize, work: impl Fn(Task, Arc<Barrier>) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let (runtime, pool) = (builder.worker_threads(4).build().unwrap(), patient_pool(100));
        let barrier = Arc::new(Barrier::new(count));
        let spawned: Vec<_> =
            (0..count).map(|_| runtime.spawn(work(pool.task(), barrier.clone()))).collect();
        spawned.into_iter().for_each(|task| runtime.block_on(task).unwrap());
        assert_eq!(pool.used(), 0);
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    Builder::new_current_thread().build().unwrap().block_on(future)
}

async fn take_long() {
    for _ in 0..50 {
        yield_now().await;
    }
}

#[test]
fn tasks_that_cannot_both_fit_take_turns_and_keep_their_state() {
    bounded(|| {
        spawn_all(2, async |task, all_hold| {
            let (consumer, mut output) = (task.consumer("step"), Vec::new());
            let _kept = consumer.try_grant(20).unwrap();
            all_hold.wait().await;
            let step = async move |output: &mut Vec<usize>| {
                let _first = consumer.try_grant(30)?;
                take_long().await;
                output.push(retry_coverage::Context::current().depth());
                let _second = consumer.try_grant(30)?;
                take_long().await;
                Ok::<_, OutOfMemory>(())
            };
            task.retry().run_async(&mut output, step).await.unwrap();
            assert_eq!(output, [1]);
        });
    });
}

#[test]
fn a_step_with_an_engines_own_error_waits_too() {
    bounded(|| {
        spawn_all(2, async |task, start| {
            let consumer = task.consumer("step");
            start.wait().await;
            let step = async move |_: &mut ()| {
                let _grant = consumer.try_grant(60).map_err(|_| 507_u16)?;
                take_long().await;
                Ok(())
            };
            task.retry().when(|code: &u16| *code == 507).run_async(&mut (), step).await.unwrap();
        });
    });
}

async fn copy_rows(task: &Task, rows: usize) {
    let (consumer, mut output) = (task.consumer("step"), Vec::new());
    let step = async move |output: &mut Vec<usize>, rows: &Range<usize>| {
        output.extend(rows.clone());
        let _input = consumer.try_grant(rows.len())?;
        yield_now().await;
        consumer.try_grant(rows.len()).map(drop)
    };
    let mut pieces = task.retry().split_async(&mut output, 0..rows, step);
    while let Some(piece) = pieces.next().await {
        piece.unwrap();
    }
    assert!(output.into_iter().eq(0..rows));
}

#[test]
fn when_every_future_waits_one_splits() {
    bounded(|| {
        spawn_all(2, async |task, all_hold| {
            let _kept = task.consumer("table").try_grant(40).unwrap();
            all_hold.wait().await;
            copy_rows(&task, 25).await;
        });
    });
}

#[test]
fn many_futures_that_want_more_than_the_pool_all_finish() {
    bounded(|| {
        spawn_all(12, async |task, _| {
            for rows in 1..70 {
                copy_rows(&task, rows).await;
            }
        });
    });
}

#[test]
fn a_future_waits_for_one_patience_and_no_more() {
    bounded(|| {
        let pool = Pool::new(100).with_patience(Duration::from_millis(20));
        let (holder, task) = (pool.task(), pool.task());
        let (_held, consumer) = (holder.consumer("holder").grant(80), task.consumer("step"));
        let step = async |_: &mut ()| consumer.try_grant(50);
        let failure = block_on(task.retry().run_async(&mut (), step)).unwrap_err();
        assert_eq!((failure.attempts(), failure.error().cause()), (2, Cause::TimedOut));
    });
}

#[test]
fn a_waiting_future_counts_in_a_deadlock_until_it_is_dropped() {
    bounded(|| {
        let pool = patient_pool(100);
        let (parked, blocking) = (pool.task(), pool.task());
        let (first, second) = (parked.consumer("future"), blocking.consumer("thread"));
        let (mut kept, _held) = (first.grant(40).unwrap(), second.grant(40).unwrap());
        let mut state = ();
        let step = async |_: &mut ()| first.try_grant(40);
        let mut future = Box::pin(parked.retry().run_async(&mut state, step));
        for _ in 0..3 {
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        assert_eq!(second.grant(40).unwrap_err().cause(), Cause::RollBack);
        drop(future);
        let thread = std::thread::spawn(move || second.grant(40).unwrap());
        crate::fixtures::let_others_block();
        kept.shrink_to(0);
        assert_eq!(thread.join().unwrap().bytes(), 40);
    });
}

#[test]
fn cancelling_a_load_ends_its_async_wait() {
    bounded(|| {
        let pool = patient_pool(100);
        let (other, task) = (pool.task(), pool.task());
        let _held = other.consumer("other").grant(80).unwrap();
        let load = task.load("prefetch");
        let (control, retry, mut state) = (load.control(), task.retry(), ());
        let mut loading = Box::pin(retry.run_async(&mut state, async |_| load.try_grant(50)));
        assert!(loading.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        control.cancel();
        assert_eq!(block_on(loading).unwrap_err().error().cause(), Cause::Closed);
    });
}

#[test]
fn a_future_that_is_no_longer_polled_keeps_nobody_from_spilling() {
    bounded(|| {
        let pool = patient_pool(100);
        let [holder, parked, task] = [(); 3].map(|()| pool.task());
        let later = Arc::new(Mutex::new(None));
        let spillable = later.clone();
        let cache = holder.spilling_consumer("cache", move |_, _| {
            spillable.lock().unwrap().take();
            Ok(())
        });
        let held = cache.grant(80).unwrap();
        let (consumer, retry, mut state) = (parked.consumer("parked"), parked.retry(), ());
        let mut waiting = Box::pin(retry.run_async(&mut state, async |_| consumer.try_grant(50)));
        assert!(waiting.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        *later.lock().unwrap() = Some(held);
        drop(task.consumer("step").grant(30).unwrap());
        assert!(block_on(waiting).is_ok());
    });
}
