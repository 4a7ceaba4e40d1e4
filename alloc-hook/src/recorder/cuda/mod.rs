//! Seeing CUDA's own allocations, through CUPTI's callbacks on the driver API.
//!
//! The runtime API is built on the driver's, so its calls are seen there, once.

#[cfg(feature = "cuda")]
mod blocks;
#[cfg(feature = "cuda")]
mod callback;
#[cfg(feature = "cuda")]
mod subscribe;

#[cfg(feature = "cuda")]
pub(super) use blocks::hand_over;
#[cfg(feature = "cuda")]
use subscribe::subscribe;

use super::{os, store, thread, trouble};
use crate::Kind;
use crate::data::journal::{Note, Record};

#[cfg(not(feature = "cuda"))]
fn subscribe() -> Result<(), String> {
    Err("the program was built without retry-coverage's `cuda` feature; add it in Cargo.toml"
        .into())
}

#[cfg(not(feature = "cuda"))]
pub(super) fn hand_over(_address: usize) {}

/// Subscribes if `RETRY_COVERAGE_CUDA` asks for it. No other thread is waiting for us by now,
/// which matters because this takes the loader's lock.
pub(super) fn start() {
    let failure = thread::busy(|| {
        let setting =
            os::with_env(c"RETRY_COVERAGE_CUDA", |value| value.to_string_lossy().to_lowercase())?;
        let cause = match setting.trim() {
            "0" | "false" | "off" | "no" => return None,
            "1" | "true" | "on" | "yes" => subscribe().err()?,
            other => format!("RETRY_COVERAGE_CUDA={other:?} is neither 1 nor 0"),
        };
        let message = format!("DEVICE capture was asked for and did not happen: {cause}");
        trouble::warn(format_args!("{message}. HOST recording goes on"));
        Some(message)
    });
    if let Some(message) = failure {
        store::with(|store| {
            store.write(&Record::Note(Note {
                kind: Kind::Device,
                incomplete: true,
                count: 1,
                message,
            }))
        });
    }
}
