//! The time that `CoverageAlloc` adds to one allocation and its free, with recording off and
//! inside a scope: `cargo bench -p retry-coverage --bench overhead`.
//!
//! A process records or does not from its first allocation, so each case runs in a child. There,
//! rounds on the tracked and on the bare allocator alternate, and the best of each is kept. The
//! clock is the thread's CPU time, so other load on the machine matters little.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, ensure};
use retry_coverage::CoverageAlloc;

#[global_allocator]
#[cfg(not(feature = "jemalloc"))]
static ALLOC: CoverageAlloc = CoverageAlloc::system();
#[global_allocator]
#[cfg(feature = "jemalloc")]
static ALLOC: CoverageAlloc = CoverageAlloc::jemalloc();

const INNER: &str = if cfg!(feature = "jemalloc") { "jemalloc" } else { "System" };
const OUT: &str = "RETRY_COVERAGE_OUT";
const ROUNDS: usize = 200;
const PAIRS: usize = 64 * 1024;
/// The numbers of blocks held at once. Holding many moves the count of live bytes further.
const HELD: [usize; 2] = [1, 64];

fn main() -> Result<()> {
    match env::args().nth(1).as_deref() {
        Some("--off") => compare("recording off", || round_with(&ALLOC)),
        Some("--scope") => {
            compare("inside a scope", || retry_coverage::scope(|| round_with(&ALLOC)))
        }
        _ => return run_cases(),
    }
    Ok(())
}

fn run_cases() -> Result<()> {
    println!("ns per pair of a 64-byte alloc and its free, over {INNER}, best of {ROUNDS} rounds");
    println!("{:<16}{:>12}{:>9}{:>9}{:>9}", "case", "blocks held", "bare", "tracked", "added");
    let folder = tempfile::tempdir()?;
    let out = folder.path().join("out.csv");
    let off = Command::new(env::current_exe()?).arg("--off").env_remove(OUT).status()?;
    let scope = Command::new(env::current_exe()?).arg("--scope").env(OUT, &out).status()?;
    ensure!(off.success() && scope.success(), "a case failed");
    let pairs = ROUNDS * PAIRS * HELD.len();
    let recorded = fs::read_to_string(&out)?.contains(&format!(",covered,{pairs},"));
    ensure!(recorded, "the scope's {pairs} allocations were not all recorded");
    Ok(())
}

fn compare(case: &str, tracked_round: impl Fn() -> [f64; HELD.len()]) {
    let mut best = [(f64::MAX, f64::MAX); HELD.len()];
    for _ in 0..ROUNDS {
        let (bare, tracked) = (round_with(ALLOC.inner()), tracked_round());
        for (index, best) in best.iter_mut().enumerate() {
            *best = (best.0.min(bare[index]), best.1.min(tracked[index]));
        }
    }
    for (held, (bare, tracked)) in HELD.into_iter().zip(best) {
        println!("{case:<16}{held:>12}{bare:>9.2}{tracked:>9.2}{:>9.2}", tracked - bare);
    }
}

fn round_with(allocator: &impl GlobalAlloc) -> [f64; HELD.len()] {
    [time_pairs::<{ HELD[0] }>(allocator), time_pairs::<{ HELD[1] }>(allocator)]
}

/// Nanoseconds per pair.
#[inline(never)]
fn time_pairs<const BLOCKS: usize>(allocator: &impl GlobalAlloc) -> f64 {
    let layout = black_box(Layout::new::<[u64; 8]>());
    let mut blocks = [std::ptr::null_mut(); BLOCKS];
    let start = thread_cpu_time();
    for _ in 0..PAIRS / BLOCKS {
        for block in &mut blocks {
            // SAFETY: the layout is not empty.
            *block = black_box(unsafe { allocator.alloc(layout) });
            assert!(!block.is_null());
        }
        for &block in &blocks {
            // SAFETY: the block was just allocated here with this layout.
            unsafe { allocator.dealloc(block, layout) };
        }
    }
    (thread_cpu_time() - start).as_nanos() as f64 / PAIRS as f64
}

fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
