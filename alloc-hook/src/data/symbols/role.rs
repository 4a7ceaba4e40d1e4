//! Telling the program's frames from those that only stand around them.

use super::paths::Place;
use crate::data::frame::{dependency, is_toolchain_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What `#[global_allocator]` expands to. It has the user's path, and is not their code.
    AllocatorShim,
    /// Where a request enters the recorder. Frames inside it are the unwinder's.
    RecorderEntry,
    /// The standard library.
    Toolchain,
    /// libtest. Outside it there is only the generated `main`.
    Harness,
    /// Ours, libc's, or an async runtime's own machinery.
    Plumbing,
    /// An async runtime. Like the toolchain, it is shown only where it allocates.
    Runtime,
    Program,
}

const RUNTIMES: [&str; 5] =
    ["tokio", "futures-util", "futures-core", "futures-task", "futures-executor"];

pub fn of(function: &str, place: Option<&Place>) -> Role {
    let last = function.rsplit("::").next().unwrap_or(function);
    let named = |prefix: &str| function.trim_start_matches('<').starts_with(prefix);
    if matches!(last, "__rust_alloc" | "__rust_alloc_zeroed" | "__rust_realloc") {
        return Role::AllocatorShim;
    }
    if ["heap::", "pools::", "inject::", "cuda::"]
        .iter()
        .any(|module| named(&format!("retry_coverage::recorder::{module}")))
    {
        return Role::RecorderEntry;
    }
    let package = place.and_then(|place| dependency(&place.shown));
    match place {
        _ if named("retry_coverage::") => Role::Plumbing,
        _ if named("doctest_runner_") => Role::Harness,
        Some(place) if place.is_ours => Role::Plumbing,
        Some(place) if package == Some("std") && place.shown.contains("/test/src/") => {
            Role::Harness
        }
        Some(_) if package == Some("std") => Role::Toolchain,
        Some(_) if package.is_some_and(|package| RUNTIMES.contains(&package)) => Role::Runtime,
        Some(_) => Role::Program,
        None if matches!(function, "main" | "_start") => Role::Plumbing,
        None if named("test::") => Role::Harness,
        None if is_toolchain_name(function) => Role::Toolchain,
        None if named("tokio::") => Role::Runtime,
        None => Role::Program,
    }
}

/// Whether a library is the system's, whose frames say nothing about the program.
pub fn is_system_library(name: &str) -> bool {
    [
        "libc.so",
        "libc-",
        "libpthread",
        "libgcc_s",
        "ld-linux",
        "ld-musl",
        "linux-vdso",
        "libcuda.so",
        "libcupti",
    ]
    .iter()
    .any(|prefix| name.starts_with(prefix))
}
