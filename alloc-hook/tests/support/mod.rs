//! Runs a test's workload in a recording child process, and reads what it wrote.
//!
//! ```text
//! let run = workload(|| allocate_once(100)).env("RETRY_COVERAGE_MIN_SIZE", "64").run();
//! assert_eq!(run.rows().status("uncovered").through("allocate_once").totals(), (1, 100));
//! ```

#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

mod child;
mod rows;

pub use child::{Run, Running, Workload, workload};
pub use rows::{Row, Rows};

/// Makes and frees exactly one HOST allocation.
#[inline(never)]
pub fn allocate_once(bytes: usize) {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
}

/// Makes exactly one HOST allocation, and returns it.
#[inline(never)]
pub fn hold(bytes: usize) -> Vec<u8> {
    std::hint::black_box(Vec::with_capacity(bytes))
}

/// The message with which `step` panics.
#[track_caller]
pub fn failure<T>(step: impl FnOnce() -> T) -> String {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(step));
    let payload = outcome.map(drop).expect_err("it did not panic");
    let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
    literal.or(payload.downcast_ref().cloned()).unwrap()
}

/// Runs `body` in one child that records and in one that does not.
pub fn with_recording_on_and_off(body: impl FnOnce()) {
    let mut workload = workload(body);
    workload.run().rows().status("finished").only();
    workload.command.env_remove("RETRY_COVERAGE_OUT");
    workload.run();
}

pub fn c_compiler() -> std::process::Command {
    std::process::Command::new(std::env::var_os("TEST_CC").unwrap_or("cc".into()))
}
