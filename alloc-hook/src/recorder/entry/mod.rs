//! The ways in: the global allocator, `malloc`, an engine's own allocators, and CUDA.
//!
//! A function through which a request enters is never inlined, and is linked into the entry
//! section. The symbolizer cuts each stack there, so what it calls never shows. Whatever it ends by
//! calling must be in that section too, since a tail call leaves no frame.

#![allow(unsafe_code)]

mod blocks;
mod cuda;
mod external;
mod forward;
pub mod heap;
#[cfg(retry_coverage_preload)]
mod preload;

pub use external::{check, opening, record_alloc, record_free, settle};
