//! CUDA capture without a GPU: stand-ins for the driver and CUPTI pass cudarc's parameter blocks.

#![cfg(target_os = "linux")]

#[macro_use]
mod stand_ins;

mod calls;
mod engines;
mod failures;
#[path = "../support/mod.rs"]
mod support;

retry_coverage::install!();
