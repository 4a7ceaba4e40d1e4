//! What the preload library knows of its process.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use crate::format::loading::Library;
use crate::format::programs::Project;
use crate::format::run_record::RunRecord;

pub struct Preload {
    /// Whether blocks are glibc's, and so can be given a footer. Set before recording starts.
    pub has_footers: AtomicBool,
    /// Set by every call of the `malloc` family that is not recorded.
    pub was_reached: AtomicBool,
    /// Set when the recorder itself calls a patched allocator.
    pub patch_was_reached: AtomicBool,
    /// Whether the program's own copy of the crate has taken on CUDA capture.
    pub is_capturing: AtomicBool,
    /// Set as the library is loaded.
    pub library: OnceLock<Library>,
    /// Unset in and below a compiler or a build script, whose children do not matter.
    pub run: OnceLock<(RunRecord, Project)>,
}

/// Lasts as long as the process, and is read without a lock.
pub static PRELOAD: Preload = Preload {
    has_footers: AtomicBool::new(false),
    was_reached: AtomicBool::new(false),
    patch_was_reached: AtomicBool::new(false),
    is_capturing: AtomicBool::new(false),
    library: OnceLock::new(),
    run: OnceLock::new(),
};
