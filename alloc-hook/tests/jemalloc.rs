//! Counts are as exact over jemalloc as over the system allocator.

#![cfg(target_os = "linux")]

#[path = "recorder/counts.rs"]
mod counts;
mod support;

use retry_coverage::CoverageAlloc;

#[global_allocator]
static ALLOC: CoverageAlloc = CoverageAlloc::jemalloc();
