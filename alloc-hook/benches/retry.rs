//! The time that retrying adds to a step that succeeds at once:
//! `cargo bench -p retry-coverage --bench retry`.
//!
//! Rounds of all cases alternate and the best of each is kept, so other load matters little.

use std::hint::black_box;
use std::time::Instant;

use retry_coverage::{OutOfMemory, Retry, scope, with_retry};

const ROUNDS: usize = 500;
const STEPS: u64 = 50_000;

#[inline(never)]
fn step(row: u64) -> Result<u64, OutOfMemory> {
    black_box(Ok(row))
}

/// Nanoseconds per step.
#[inline(never)]
fn time(run: impl Fn(u64) -> Option<u64>) -> f64 {
    let start = Instant::now();
    let sum: u64 = (0..STEPS).filter_map(run).sum();
    let elapsed = start.elapsed();
    assert_eq!(sum, STEPS * (STEPS - 1) / 2);
    elapsed.as_nanos() as f64 / STEPS as f64
}

fn main() {
    let cases: [(_, fn() -> f64); 4] = [
        ("bare", || time(|row| step(row).ok())),
        ("with_retry", || time(|row| with_retry(|| step(row)).ok())),
        ("with_retry, nested", || scope(|| time(|row| with_retry(|| step(row)).ok()))),
        ("Retry::run", || time(|row| Retry::new().run(&mut (), |()| step(row)).ok())),
    ];
    let mut best = cases.map(|_| f64::MAX);
    for _ in 0..ROUNDS {
        best.iter_mut().zip(cases).for_each(|(best, (_, case))| *best = best.min(case()));
    }
    println!("{:<20}{:>9}{:>9}   (best of {ROUNDS} rounds)", "case", "ns", "added");
    for ((name, _), time) in cases.into_iter().zip(best) {
        println!("{name:<20}{time:>9.2}{:>9.2}", time - best[0]);
    }
}
