//! What runs under capture. Each workload prints what its CSV must hold, or its times.

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cudarc::driver::CudaContext;
use retry_coverage::{ignore, label, scope};

use crate::calls::{self, DRIVER, RUNTIME, Round};

const BYTES: usize = 100_000;
/// `cuMemAlloc` and `cuMemAllocAsync`.
const COMMON: &[(&str, &str, Round)] = DRIVER.split_at(2).0;

pub fn gpu() -> Result<Arc<CudaContext>> {
    ensure!(calls::has_driver(), "libcuda.so.1 cannot be loaded; add it to LD_LIBRARY_PATH");
    CudaContext::new(0).context("cannot open GPU 0")
}

fn expect(label: &str, kind: &str, status: &str, count: usize, bytes: usize) {
    println!("{label},{kind},{status},{count},{bytes}");
}

pub fn each_call() -> Result<()> {
    let context = gpu()?;
    let runtime = if calls::has_runtime() { RUNTIME } else { &[] };
    if runtime.is_empty() {
        eprintln!("skipped: the runtime API, as libcudart.so is not on the library path");
    }
    for &(name, kind, round) in DRIVER.iter().chain(runtime) {
        // A first call looks its function up, which allocates on the HOST.
        ignore(|| round(BYTES)).context(name)?;
        let bytes = label(name, || (1..=3).map(|n| round(n * BYTES)).sum::<Result<_>>());
        expect(name, kind, "uncovered", 3, bytes.context(name)?);
        expect(name, kind, "leaked", 0, 0);
    }
    let too_much = 2 * context.mem_get_info()?.1;
    for &(name, kind, round) in COMMON {
        let name = format!("{name} refused");
        ensure!(label(&name, || round(too_much)).is_err(), "{too_much} bytes were granted");
        expect(&name, kind, "uncovered", 1, too_much);
        expect(&name, kind, "leaked", 0, 0);
    }
    Ok(())
}

pub fn threads() -> Result<()> {
    const ROUNDS: usize = 200;
    let (context, barrier) = (gpu()?, Barrier::new(8));
    let work = |nth: usize| -> Result<()> {
        barrier.wait();
        context.bind_to_thread()?;
        let (name, round) = (format!("thread {nth}"), COMMON[nth % 2].2);
        for _ in 0..ROUNDS {
            label(&name, || scope(|| round(nth * 256)).and_then(|_| round(nth * BYTES)))?;
        }
        expect(&name, "DEVICE", "covered", ROUNDS, ROUNDS * nth * 256);
        expect(&name, "DEVICE", "uncovered", ROUNDS, ROUNDS * nth * BYTES);
        expect(&name, "DEVICE", "leaked", 0, 0);
        Ok(())
    };
    thread::scope(|threads| {
        let running: Vec<_> = (1..=8).map(|nth| threads.spawn(move || work(nth))).collect();
        running.into_iter().try_for_each(|thread| thread.join().expect("a thread panicked"))
    })
}

pub fn cost() -> Result<()> {
    let _context = gpu()?;
    for &(name, _, round) in COMMON {
        println!("{name} uncovered,{}", median_nanos(round)?);
        println!("{name} covered,{}", scope(|| median_nanos(round))?);
    }
    Ok(())
}

/// One round's time, as the median of 21 batches of 200.
fn median_nanos(round: Round) -> Result<u128> {
    let mut batches = [0; 21];
    for nanos in &mut batches {
        let since = Instant::now();
        (0..200).try_for_each(|_| round(BYTES).map(drop))?;
        *nanos = since.elapsed().as_nanos() / 200;
    }
    batches.sort_unstable();
    Ok(batches[batches.len() / 2])
}
