//! Telling the program's frames from those that only stand around them.

use super::paths::{Home, Place};
use crate::format::frame::{dependency, is_cpp_library_name, is_toolchain_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What `#[global_allocator]` expands to. It has the user's path, and is not their code.
    AllocatorShim,
    /// Our global allocator, and code in the entry section. The frames that it calls are the
    /// recorder's and the unwinder's.
    RecorderEntry,
    /// The preload library's own code.
    Preload,
    /// `malloc` or one of its family, in the preload library.
    Malloc,
    /// libc, the loader, and the standard library of C++.
    CRuntime,
    /// Rust's standard library.
    Toolchain,
    /// libtest. Outside it there is only the generated `main`.
    Harness,
    /// The rest of this library.
    Ours,
    /// The C `main` and `_start`.
    Startup,
    /// An async runtime. Like the toolchain, it is shown only where it allocates.
    Runtime,
    Program,
}

const RUNTIMES: [&str; 5] =
    ["tokio", "futures-util", "futures-core", "futures-task", "futures-executor"];

pub const OUR_PATHS: &str = concat!(env!("CARGO_CRATE_NAME"), "::");

/// `is_entry` says whether the function's code lies in the entry section.
pub fn of(function: &str, place: Option<&Place>, is_entry: bool) -> Role {
    let last = function.rsplit("::").next().unwrap_or(function);
    let named = |prefix: &str| function.trim_start_matches('<').starts_with(prefix);
    if matches!(last, "__rust_alloc" | "__rust_alloc_zeroed" | "__rust_realloc") {
        return Role::AllocatorShim;
    }
    let package = place.and_then(|place| dependency(&place.shown));
    let is_ours = named(OUR_PATHS) || place.is_some_and(|place| place.home == Home::Ours);
    let is_allocator = || {
        function.contains("GlobalAlloc>::")
            || place.is_some_and(|it| it.shown.ends_with("/allocator.rs"))
    };
    match place {
        _ if is_entry || is_ours && is_allocator() => Role::RecorderEntry,
        _ if is_ours => Role::Ours,
        _ if named("doctest_runner_") => Role::Harness,
        Some(Place { home: Home::Toolchain, shown }) if shown.contains("/test/src/") => {
            Role::Harness
        }
        Some(Place { home: Home::Toolchain, .. }) => Role::Toolchain,
        Some(_) if package.is_some_and(|package| RUNTIMES.contains(&package)) => Role::Runtime,
        Some(_) => Role::Program,
        None if function == "_start" => Role::Startup,
        None if named("test::") => Role::Harness,
        None if is_toolchain_name(function) => Role::Toolchain,
        None if named("tokio::") => Role::Runtime,
        None => Role::Program,
    }
}

/// For a function of C or C++.
pub fn of_c(function: &str) -> Role {
    match function {
        "_start" | "__libc_csu_init" => Role::Startup,
        // The inline functions of our C header.
        _ if function.starts_with("retry_coverage_") => Role::Ours,
        _ if is_cpp_library_name(function) => Role::CRuntime,
        _ => Role::Program,
    }
}
