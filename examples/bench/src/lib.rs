//! The program that each tracker's binary runs: `BINARY WORKLOAD THREADS MILLISECONDS [INPUT]`.
//!
//! Each thread makes one cold pass over the workload, then warm ones for that much CPU time.

mod workloads;

use std::cell::Cell;
use std::sync::Barrier;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use nix::time::ClockId;
use serde_json::json;
pub use workloads::{PASS_FRAME, Workload};

thread_local!(static IN_PASS: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in the workload itself.
pub fn in_pass() -> bool {
    IN_PASS.get()
}

/// Runs the workload that the arguments name, and prints the times as a line of JSON.
pub fn run() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [workload, threads, millis, input @ ..] = &args[..] else {
        bail!("give the arguments WORKLOAD THREADS MILLISECONDS [INPUT], such as depth32 1 2000");
    };
    let workload = Workload::from_str(workload, false).map_err(|error| anyhow!(error))?;
    let threads: usize = threads.parse().context("THREADS must be a number")?;
    let warm_for = Duration::from_millis(millis.parse().context("MILLISECONDS must be a number")?);
    let input = match input.first() {
        Some(path) => fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?,
        None if workload.parses() => bail!("give an INPUT; `compare` leaves one in its folder"),
        None => String::new(),
    };
    let start = Barrier::new(threads);
    let (warm_passes, warm_time) = thread::scope(|scope| {
        let spawn = |_| scope.spawn(|| repeat(workload, &input, warm_for, &start));
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        let results = handles.into_iter().map(|handle| handle.join().expect("a pass panicked"));
        results.fold((0, Duration::ZERO), |sum, one| (sum.0 + one.0, sum.1 + one.1))
    });
    let times = json!({
        "passes": warm_passes + threads as u32,
        "warm_pass_seconds": warm_time.as_secs_f64() / f64::from(warm_passes.max(1)),
        "seconds_before_exit": now(ClockId::CLOCK_PROCESS_CPUTIME_ID).as_secs_f64(),
    });
    println!("{times}");
    Ok(())
}

/// The number of warm passes, and their time. All passes share one call site, and so their stacks.
fn repeat(workload: Workload, input: &str, warm_for: Duration, start: &Barrier) -> (u32, Duration) {
    let mut warm_since = None;
    let mut warm_passes = 0;
    loop {
        IN_PASS.set(true);
        workloads::pass(workload, input);
        IN_PASS.set(false);
        let since = *warm_since.get_or_insert_with(|| {
            start.wait();
            now(ClockId::CLOCK_THREAD_CPUTIME_ID)
        });
        let spent = now(ClockId::CLOCK_THREAD_CPUTIME_ID) - since;
        if warm_for.is_zero() || (warm_passes > 0 && spent >= warm_for) {
            return (warm_passes, spent);
        }
        warm_passes += 1;
    }
}

fn now(clock: ClockId) -> Duration {
    clock.now().expect("Linux has CPU clocks").into()
}
