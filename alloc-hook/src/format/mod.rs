//! The stored formats, each defined once for its writer and its reader: the journal, the CSV row
//! and the text of a frame.
//!
//! Not public API. The CLI depends on the exact version of this crate.

#![allow(missing_docs)]

pub mod children;
pub mod cpp_name;
pub mod crash;
pub mod damage;
pub mod injection;
pub mod journal;
pub mod limit;
#[cfg(target_os = "linux")]
pub mod loading;
pub mod pools;
pub mod programs;
pub mod run_record;
pub mod runtimes;
pub mod test_name;
pub mod text;

// The preload library writes only journals.
pub mod allocators;
#[cfg(feature = "symbolizer")]
pub mod append;
#[cfg(feature = "symbolizer")]
pub mod engines;
#[cfg(feature = "symbolizer")]
pub mod frame;
#[cfg(feature = "symbolizer")]
pub mod function;
#[cfg(feature = "symbolizer")]
pub mod rerun;
#[cfg(feature = "symbolizer")]
pub mod row;

use std::path::Path;

use crate::Kind;

/// The ELF section of the functions through which a request enters the recorder. The name is
/// stored in users' binaries, so it never changes.
macro_rules! entry_section {
    () => {
        "retry_coverage_entry"
    };
}
pub(crate) use entry_section;

pub const KINDS: [Kind; 2] = [Kind::Host, Kind::Device];

/// In any letter case.
pub fn kind_named(text: &str) -> Option<Kind> {
    KINDS.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(text.trim()))
}

/// Whether a CSV of this name is read and written as gzip.
pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// The environment variables that the CLI sets and the recorder reads.
pub mod variables {
    use std::ffi::CStr;

    pub const OUT: &CStr = c"RETRY_COVERAGE_OUT";
    pub const MIN_SIZE: &CStr = c"RETRY_COVERAGE_MIN_SIZE";
    /// A [`Limit`](super::limit::Limit).
    pub const LIMIT: &CStr = c"RETRY_COVERAGE_LIMIT";
    /// Set by `--exempt-tests`.
    pub const EXEMPT_TESTS: &CStr = c"RETRY_COVERAGE_INTERNAL_EXEMPT_TESTS";
    /// Set by `retry-coverage damage`, to its folder of kept files.
    pub const KEPT: &CStr = c"RETRY_COVERAGE_INTERNAL_KEPT";
    /// Set by `inject` and `damage`, to a [`Plan`](super::injection::Plan).
    pub const INJECT: &CStr = c"RETRY_COVERAGE_INTERNAL_INJECT";
    pub use crate::preloaded::VARIABLE as PRELOAD;
    /// The settings' [`Signature`](super::pools::Signature)s, with a `/` between them.
    pub const POOLS: &CStr = c"RETRY_COVERAGE_INTERNAL_POOLS";
    /// Set by `--leave-out`, to names of programs with a `/` between them.
    pub const LEAVE_OUT: &CStr = c"RETRY_COVERAGE_INTERNAL_LEAVE_OUT";
    /// Set by `retry-coverage run`, which resolves the journals itself, to the path of the run's record.
    pub const DEFER: &CStr = c"RETRY_COVERAGE_INTERNAL_DEFER";
}

/// The most that a CSV may hold. The recorder stays within these, and the CLI refuses more.
pub mod limits {
    pub const ROW_BYTES: usize = 8 << 20;
    pub const FRAMES: usize = 16_384;
}
