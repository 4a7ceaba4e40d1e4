//! Finds the allocations that a program makes outside every retry scope.
//!
//! An engine survives running out of memory by freeing something and running the step again.
//! That works only for an allocation inside a retry scope. One outside kills the job.
//!
//! # Set up
//!
//! Install the allocator in each test binary, and mark the scopes:
//!
//! ```
//! # #[cfg(feature = "recorder")]
//! retry_coverage::install!();
//!
//! fn load(rows: usize) -> Result<Vec<u64>, std::collections::TryReserveError> {
//!     retry_coverage::with_retry(|| {
//!         let mut column = Vec::new();
//!         column.try_reserve(rows)?; // covered
//!         Ok(column)
//!     })
//! }
//! # fn main() { assert!(load(1000).unwrap().capacity() >= 1000); }
//! ```
//!
//! # Run and view
//!
//! ```text
//! RETRY_COVERAGE_OUT=out.csv cargo test
//! retry-coverage report out.csv
//! ```
//!
//! Recording is off until `RETRY_COVERAGE_OUT` is set.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | none | Scopes, retry and the pool, on std alone, for production builds |
//! | `recorder` (default) | The allocator, which records on Linux and passes through elsewhere |
//! | `jemalloc` | `CoverageAlloc::jemalloc()` |
//! | `cuda` | Capture of CUDA's allocations, under `RETRY_COVERAGE_CUDA=1` |

#![deny(unsafe_code)]
#![cfg_attr(
    retry_coverage_preload,
    allow(unused, reason = "the preload library has no global allocator and no assertions")
)]

// The layers, from the top. Each imports only from those below it.
#[cfg(all(feature = "recorder", target_os = "linux"))]
mod testing;

mod retry;

pub mod pool;

#[cfg(feature = "recorder")]
mod allocator;
mod events;
mod scope;

mod dispatch;

#[cfg_attr(
    not(any(all(feature = "recorder", target_os = "linux"), retry_coverage_preload)),
    path = "no_recorder.rs"
)]
mod recorder;

#[cfg(feature = "symbolizer")]
#[doc(hidden)]
pub mod symbols;

#[cfg(any(feature = "symbolizer", retry_coverage_preload))]
#[doc(hidden)]
pub mod format;

mod ambient;

mod preloaded;

mod kind;
mod out_of_memory;
mod sync;

#[cfg(feature = "recorder")]
pub use allocator::{BuiltIn, CoverageAlloc};
pub use events::{
    check_alloc, live_bytes, mark_input, record_alloc, record_free, record_release,
    record_release_in, record_reserve, record_reserve_in, set_reserved, set_reserved_in,
};
pub use kind::Kind;
pub use out_of_memory::{Cause, OutOfMemory};
pub use retry::{
    AsyncPieces, BySource, ByTest, Checkpoint, Retry, RetryError, RetryFailure, Split, with_retry,
    with_retry_if, with_split,
};
pub use scope::{
    Context, FutureExt, InContext, InRetryScope, ignore, in_scope, is_retry, label, scope,
};
#[cfg(all(feature = "recorder", target_os = "linux"))]
pub use testing::{
    assert_all_threads_hold_at_most, assert_holds_at_most, assert_no_uncovered_above, inject,
};

/// This package's folder, from which the CLI's build script builds the preload library.
#[doc(hidden)]
pub const SOURCE_FOLDER: &str = env!("CARGO_MANIFEST_DIR");
