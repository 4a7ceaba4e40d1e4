//! An uncontended grant and its release, beside `try_grow` and `shrink` on DataFusion's pool.
//!
//! Rounds of all cases alternate and the best of each is kept, so other load matters little.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use datafusion_execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryPool};
use retry_coverage::pool::Pool;

const LIMIT: usize = 1 << 30;
const ROUNDS: usize = 300;
const PAIRS: u32 = 50_000;

/// Gives the nanoseconds per pair of one round.
type Case = Box<dyn FnMut() -> f64>;

fn timed(mut pair: impl FnMut() + 'static) -> Case {
    Box::new(move || {
        let start = Instant::now();
        (0..PAIRS).for_each(|_| pair());
        start.elapsed().as_nanos() as f64 / f64::from(PAIRS)
    })
}

/// Each idle task holds `held` bytes.
fn ours(idle: usize, held: usize) -> Case {
    let pool = Pool::new(LIMIT);
    let tasks = Vec::from_iter((0..=idle).map(|_| pool.task()));
    let grants = Vec::from_iter(tasks[1..].iter().map(|task| task.consumer("idle").grant(held)));
    let (consumer, kept) = (tasks[0].consumer("busy"), (tasks, grants));
    timed(move || {
        let _ = &kept;
        drop(consumer.grant(black_box(100)).unwrap());
    })
}

fn datafusion() -> Case {
    let pool: Arc<dyn MemoryPool> = Arc::new(FairSpillPool::new(LIMIT));
    let reservation = MemoryConsumer::new("busy").with_can_spill(true).register(&pool);
    timed(move || {
        reservation.try_grow(black_box(100)).unwrap();
        reservation.shrink(100);
    })
}

pub fn measure() {
    let mut cases = [
        ("FairSpillPool", datafusion()),
        ("ours, alone", ours(0, 0)),
        ("ours, 10,000 idle tasks", ours(10_000, 0)),
        ("ours, 10,000 that hold memory", ours(10_000, 1000)),
    ]
    .map(|(name, case)| (name, case, f64::MAX));
    for _ in 0..ROUNDS {
        cases.iter_mut().for_each(|(_, case, best)| *best = best.min(case()));
    }
    cases.iter().for_each(|(name, _, best)| println!("{name:<32}{best:>7.1} ns"));
}
