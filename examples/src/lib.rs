//! A small columnar query engine that is partly covered by retry scopes.
//!
//! Its operators allocate their outputs under [`retry_coverage::with_retry`], and miss what real
//! engines miss: a growing hash table, scratch space, a copy before a sort. Comments that start
//! with `Uncovered:` mark those holes, which `cargo demo` finds.

#![forbid(unsafe_code)]

mod aggregate;
mod batch;
mod column;
pub mod dataset;
pub mod device;
pub mod granted;
mod kernels;
pub mod query;
mod scan;
mod sort;
