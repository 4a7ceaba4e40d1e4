//! The library that the command puts in `LD_PRELOAD`.
//!
//! The CLI's build script builds this crate a second time, with `--cfg retry_coverage_preload`, as a
//! shared library. It is a cfg and not a feature, so that no program can link these exports.

mod c_entries;
mod c_header;
mod child;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod dlopen;
mod environment;
mod exec;
mod exit;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod files;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod jump;
mod malloc;
mod mmap;
mod next;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod patch;
mod rust_copy;
mod start;
mod state;
#[cfg(target_arch = "x86_64")]
mod static_tls;
