//! What the preload library knows of its process.

use std::ffi::CString;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

pub struct Preload {
    /// Whether blocks are glibc's, and so can be given a footer. Set before recording starts.
    pub has_footers: AtomicBool,
    /// Set by every call of the `malloc` family that is not recorded.
    pub was_reached: AtomicBool,
    /// Whether the program's own copy of the crate has taken on CUDA capture.
    pub is_capturing: AtomicBool,
    /// Unset in and below a compiler or a build script.
    pub children: OnceLock<Children>,
}

/// What it takes to notice a child that cannot be recorded.
pub struct Children {
    /// The file in which to list it.
    pub list: CString,
    /// This library, as `LD_PRELOAD` names it.
    pub library: CString,
}

/// Lasts as long as the process, and takes no lock.
pub static PRELOAD: Preload = Preload {
    has_footers: AtomicBool::new(false),
    was_reached: AtomicBool::new(false),
    is_capturing: AtomicBool::new(false),
    children: OnceLock::new(),
};
