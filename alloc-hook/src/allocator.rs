//! The global allocator: a thin shell that passes through or calls the recorder.
//!
//! Generic code is compiled at the user's optimisation level whatever our package's is, so the
//! work is in the recorder's non-generic functions.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

#[cfg(target_os = "linux")]
use crate::recorder::{heap, mode_unless_off};

/// A global allocator that records allocations while `RETRY_COVERAGE_OUT` is set.
///
/// ```
/// use retry_coverage::CoverageAlloc;
///
/// #[global_allocator]
/// static ALLOC: CoverageAlloc = CoverageAlloc::system();
/// # fn main() {}
/// ```
///
/// While it records, it asks the inner allocator for 8 bytes more per block. Put it around
/// other wrappers, not inside them: the recorder's own memory then never reaches them.
#[derive(Debug)]
pub struct CoverageAlloc<A = BuiltIn> {
    inner: A,
    /// Whether `inner` is known to be the system's `malloc`.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    is_malloc: bool,
}

/// The allocators that need no type parameter, so that `static ALLOC: CoverageAlloc` takes both.
#[derive(Debug)]
#[non_exhaustive]
pub enum BuiltIn {
    /// The system allocator.
    System,
    /// jemalloc.
    #[cfg(feature = "jemalloc")]
    Jemalloc,
}

impl CoverageAlloc {
    /// Records on top of the system allocator.
    pub const fn system() -> Self {
        Self { inner: BuiltIn::System, is_malloc: true }
    }

    /// Records on top of jemalloc.
    #[cfg(feature = "jemalloc")]
    pub const fn jemalloc() -> Self {
        Self::new(BuiltIn::Jemalloc)
    }
}

impl<A: GlobalAlloc> CoverageAlloc<A> {
    /// Records on top of any allocator.
    ///
    /// ```
    /// use retry_coverage::CoverageAlloc;
    /// use std::alloc::System;
    ///
    /// #[global_allocator]
    /// static ALLOC: CoverageAlloc<System> = CoverageAlloc::new(System);
    /// # fn main() {}
    /// ```
    pub const fn new(inner: A) -> Self {
        Self { inner, is_malloc: false }
    }

    /// The allocator underneath.
    pub const fn inner(&self) -> &A {
        &self.inner
    }
}

/// Installs [`CoverageAlloc::system`] as the global allocator. Use it once in each test binary.
///
/// ```
/// #[cfg(test)]
/// retry_coverage::install!();
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! install {
    () => {
        #[global_allocator]
        static RETRY_COVERAGE_ALLOC: $crate::CoverageAlloc = $crate::CoverageAlloc::system();
    };
}

/// Writes the four methods of `GlobalAlloc` from one rule for passing a call on.
macro_rules! forward_with {
    ($pass:ident) => {
        forward_with!($pass, alloc(layout: Layout) -> *mut u8);
        forward_with!($pass, alloc_zeroed(layout: Layout) -> *mut u8);
        forward_with!($pass, realloc(block: *mut u8, layout: Layout, size: usize) -> *mut u8);
        forward_with!($pass, dealloc(block: *mut u8, layout: Layout) -> ());
    };
    ($pass:ident, $method:ident($($name:ident: $type:ty),*) -> $output:ty) => {
        #[inline(always)]
        unsafe fn $method(&self, $($name: $type),*) -> $output {
            // SAFETY: the arguments are the caller's, who upholds this same contract.
            unsafe { $pass!(self, $method($($name),*)) }
        }
    };
}

macro_rules! to_built_in {
    ($this:ident, $($call:tt)*) => {
        match $this {
            BuiltIn::System => System.$($call)*,
            #[cfg(feature = "jemalloc")]
            BuiltIn::Jemalloc => tikv_jemallocator::Jemalloc.$($call)*,
        }
    };
}

macro_rules! to_recorder_or_inner {
    ($this:ident, $method:ident($($argument:ident),*)) => {{
        #[cfg(target_os = "linux")]
        if let Some(mode) = mode_unless_off() {
            return heap::$method(mode, $($argument,)* &$this.inner, $this.is_malloc);
        }
        $this.inner.$method($($argument),*)
    }};
}

// SAFETY: a value never changes its variant, so every call on it goes to one allocator.
unsafe impl GlobalAlloc for BuiltIn {
    forward_with!(to_built_in);
}

// SAFETY: whether blocks carry a trailer is fixed before the first one is handed out, so each
// is returned with the layout that it was allocated with. The recorder never unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CoverageAlloc<A> {
    forward_with!(to_recorder_or_inner);
}
