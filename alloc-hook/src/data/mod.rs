//! What the recorder and the CLI must agree on: journal → symbols → row → CSV.
//!
//! Not public API. The CLI depends on the exact version of this crate.

#![allow(missing_docs)]

pub mod append;
pub mod frame;
pub mod injection;
pub mod journal;
pub mod journal_rows;
pub mod row;
pub mod stack_text;
pub mod symbols;
pub mod text;

use crate::Kind;

pub const KINDS: [Kind; 2] = [Kind::Host, Kind::Device];

/// In any letter case.
pub fn kind_named(text: &str) -> Option<Kind> {
    KINDS.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(text.trim()))
}

/// The environment variables that the CLI sets and the recorder reads.
pub mod variables {
    use std::ffi::CStr;

    pub const OUT: &CStr = c"RETRY_COVERAGE_OUT";
    pub const MIN_SIZE: &CStr = c"RETRY_COVERAGE_MIN_SIZE";
    /// Set by `retry-coverage inject`, to a [`Plan`](super::injection::Plan).
    pub const INJECT: &CStr = c"RETRY_COVERAGE_INTERNAL_INJECT";
    /// Set by `retry-coverage run`, which resolves the journals itself.
    pub const DEFER: &CStr = c"RETRY_COVERAGE_INTERNAL_DEFER";
}

/// The most that a CSV may hold. The recorder stays within these, and the CLI refuses more.
pub mod limits {
    pub const ROW_BYTES: usize = 8 << 20;
    pub const FRAMES: usize = 16_384;
    pub const STACKS: usize = 1 << 22;
}
