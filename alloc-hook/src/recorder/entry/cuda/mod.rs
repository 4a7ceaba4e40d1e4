//! Seeing CUDA's own allocations, through CUPTI's callbacks on the driver API.
//!
//! The runtime API is built on the driver's, so its calls are seen there, once.

#[cfg(feature = "cuda")]
mod blocks;
#[cfg(feature = "cuda")]
mod callback;
#[cfg(feature = "cuda")]
mod calls;
#[cfg(feature = "cuda")]
mod live;
#[cfg(feature = "cuda")]
mod subscribe;

#[cfg(feature = "cuda")]
pub use live::hand_over;
#[cfg(feature = "cuda")]
use subscribe::subscribe;

use crate::Kind;
use crate::preloaded::{self, Text};
use crate::recorder::registry;
use crate::recorder::runtime::{guard, health, variables};

#[cfg(not(feature = "cuda"))]
fn subscribe() -> Result<(), String> {
    Err(match preloaded::IS_LIBRARY {
        true => "the preload library alone cannot capture it; link retry-coverage with its `cuda` feature, and call `install!()`",
        false => "the program was built without retry-coverage's `cuda` feature; add it in Cargo.toml",
    }
    .into())
}

#[cfg(not(feature = "cuda"))]
pub fn hand_over(_address: usize) {}

/// Subscribes if `RETRY_COVERAGE_CUDA` asks for it. No other thread is waiting for us by now,
/// which matters because this takes the loader's lock.
pub fn start() {
    let failure = guard::run(|| {
        let setting = variables::text(c"RETRY_COVERAGE_CUDA")?.to_lowercase();
        let cause = match setting.trim() {
            "0" | "false" | "off" | "no" => return None,
            "1" | "true" | "on" | "yes" => subscribe().err()?,
            other => format!("RETRY_COVERAGE_CUDA={other:?} is neither 1 nor 0"),
        };
        let message = format!("DEVICE capture was asked for and did not happen: {cause}");
        health::warn(format_args!("{message}. HOST recording goes on"));
        Some(message)
    });
    match (preloaded::calls(), failure) {
        (Some(calls), failure) => (calls.capture)(Text::new(failure.as_deref().unwrap_or(""))),
        (None, Some(message)) => registry::admit(Kind::Device, &message),
        (None, None) => {}
    }
}
