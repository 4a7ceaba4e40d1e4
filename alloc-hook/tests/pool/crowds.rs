//! Many more tasks than fit. Each step would fit alone, so none may fail.

use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use retry_coverage::pool::{Pool, Task};
use retry_coverage::{Cause, OutOfMemory, Retry, with_retry};

use crate::fixtures::{bounded, cause, let_others_block, patient_pool};

/// A step gives way twice at most, unless claims lapse on a very slow machine.
const ATTEMPTS: u32 = 5;

fn on_threads(pool: &Pool, count: u64, work: impl Fn(Task, fastrand::Rng) + Sync) {
    let (start, work) = (&Barrier::new(count as usize), &work);
    thread::scope(|threads| {
        for seed in 0..count {
            let task = pool.task();
            threads.spawn(move || {
                start.wait();
                work(task, fastrand::Rng::with_seed(seed));
            });
        }
    });
}

/// The sizes of steps: all alike, mixed, and mostly small beside a few that need everything.
const SIZES: [fn(&mut fastrand::Rng) -> usize; 3] =
    [|_| 8, |random| random.usize(1..=20), |random| if random.u8(..50) == 0 { 60 } else { 2 }];

#[test]
fn threads_take_turns_beside_a_task_that_keeps_its_memory() {
    bounded(|| {
        for (pages, has_temporary) in SIZES.into_iter().zip([false, true, false]) {
            let pool = patient_pool(64);
            let keeper = pool.task();
            let _kept = keeper.consumer("keeper").grant(3).unwrap();
            on_threads(&pool, 200, |task, mut random| {
                let consumer = task.consumer("step");
                for _ in 0..3 {
                    let pages = pages(&mut random);
                    let page = |_| {
                        thread::yield_now();
                        consumer.grant(usize::from(has_temporary)).map(drop)?;
                        consumer.grant(1)
                    };
                    let step = |_: &mut ()| (0..pages).map(page).collect::<Result<Vec<_>, _>>();
                    Retry::new().attempts(ATTEMPTS).run(&mut (), step).unwrap();
                }
            });
            assert_eq!(pool.used(), 3);
        }
    });
}

#[test]
fn steps_that_fit_pass_a_request_that_waits_for_an_idle_task() {
    bounded(|| {
        let pool = patient_pool(64);
        let idle = pool.task();
        let kept = idle.consumer("idle").grant(10).unwrap();
        thread::scope(|threads| {
            let large = threads.spawn(|| pool.task().consumer("large").grant(60).map(drop));
            let_others_block();
            // Five first halves fill the pool, so one of these steps has to roll back.
            let all_hold = Barrier::new(5);
            on_threads(&pool, 5, |task, _| {
                let (consumer, mut barrier) = (task.consumer("step"), Some(&all_hold));
                let step = || {
                    let _first = consumer.grant(10)?;
                    barrier.take().map(Barrier::wait);
                    consumer.grant(10).map(drop)
                };
                with_retry(step).unwrap();
            });
            drop(kept);
            large.join().unwrap().unwrap();
        });
    });
}

#[test]
fn futures_take_turns() {
    use tokio::runtime::Builder;
    bounded(|| {
        for (pages, workers) in SIZES.into_iter().flat_map(|pages| [(pages, 1), (pages, 4)]) {
            let runtime = Builder::new_multi_thread().worker_threads(workers).build().unwrap();
            let pool = patient_pool(64);
            let spawn = |seed| {
                let (task, mut random) = (pool.task(), fastrand::Rng::with_seed(seed));
                runtime.spawn(async move {
                    for _ in 0..2 {
                        let (consumer, pages) = (task.consumer("step"), pages(&mut random));
                        let step = async move |_: &mut ()| {
                            let mut held = Vec::new();
                            for _ in 0..pages {
                                held.push(consumer.try_grant(1)?);
                                tokio::task::yield_now().await;
                            }
                            Ok::<_, OutOfMemory>(())
                        };
                        task.retry().attempts(ATTEMPTS).run_async(&mut (), step).await.unwrap();
                    }
                })
            };
            for spawned in Vec::from_iter((0..1000).map(spawn)) {
                runtime.block_on(spawned).unwrap();
            }
            assert_eq!(pool.used(), 0);
        }
    });
}

#[test]
fn threads_that_spill_each_other_lose_no_page() {
    bounded(|| {
        let pool = patient_pool(64);
        on_threads(&pool, 100, |task, _| {
            let kept = Arc::new(Mutex::new((Vec::new(), 0)));
            let spilled = kept.clone();
            let consumer = task.spilling_consumer("sorter", move |_, _| {
                let (pages, on_disk) = &mut *spilled.lock().unwrap();
                *on_disk += pages.drain(..).count();
                Ok(())
            });
            for _ in 0..50 {
                let page = with_retry(|| consumer.grant(1)).unwrap();
                kept.lock().unwrap().0.push(page);
                assert!(pool.used() <= 64);
            }
            let (pages, on_disk) = std::mem::take(&mut *kept.lock().unwrap());
            assert_eq!(pages.len() + on_disk, 50);
        });
        assert_eq!(pool.used(), 0);
    });
}

#[test]
fn a_small_request_passes_one_that_waits_for_an_idle_holder() {
    bounded(|| {
        let pool = patient_pool(100);
        let [idle, large, small] = [(); 3].map(|()| pool.task());
        let held = idle.consumer("idle").grant(80).unwrap();
        let waiting = thread::spawn(move || large.consumer("large").grant(50).unwrap().bytes());
        let_others_block();
        (0..100).for_each(|_| drop(small.consumer("small").grant(15).unwrap()));
        drop(held);
        assert_eq!(waiting.join().unwrap(), 50);
    });
}

#[test]
fn a_wait_times_out_only_while_the_line_stands_still() {
    bounded(|| {
        let pool = Pool::new(100).with_patience(Duration::from_millis(500));
        on_threads(&pool, 60, |task, _| {
            let _all = task.consumer("step").grant(100).unwrap();
            thread::sleep(Duration::from_millis(15));
        });
        let (holder, task) = (pool.task(), pool.task());
        let _held = holder.consumer("holder").grant(1).unwrap();
        assert_eq!(cause(task.consumer("step").grant(100)), Cause::TimedOut);
    });
}
