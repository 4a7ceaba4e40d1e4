//! What the recorder writes for known workloads, over the system allocator.

#![cfg(target_os = "linux")]

mod assertions;
mod counts;
mod futures;
mod injection;
mod labels;
mod memory;
mod other_work;
mod output;
mod scopes;
mod settings;
#[path = "../support/mod.rs"]
mod support;

retry_coverage::install!();
