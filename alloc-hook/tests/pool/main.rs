//! Retry, split and the pool. Only `recorded` needs a feature.

#![cfg(target_os = "linux")]
#![allow(clippy::result_large_err, reason = "boxing an error would allocate")]

mod broken_spills;
mod crowds;
mod fixtures;
mod futures;
mod loads;
#[cfg(feature = "recorder")]
mod recorded;
mod recovery;
mod retry;
mod sharing;
#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "recorder")]
retry_coverage::install!();
