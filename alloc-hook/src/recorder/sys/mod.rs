//! The operating system: every call into libc and the dynamic loader, behind safe functions.
//!
//! A port to another system replaces this folder.

#![allow(unsafe_code)]

pub mod ancestors;
pub mod file;
mod find_object;
pub mod fork_gate;
#[cfg(retry_coverage_preload)]
pub mod glibc;
#[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod inlining;
pub mod loader;
mod loader_lock;
pub mod own_library;
pub mod pages;
pub mod peek;
pub mod process;
#[cfg(retry_coverage_preload)]
pub mod registered_frames;
pub mod signals;
pub mod stack;
pub mod symbol_table;
pub mod thread;
pub mod unwinder;
pub mod worker;
