//! Telling the program's frames from those that only stand around them.
//!
//! Nothing here depends on how this crate's modules or functions are named.

use super::source::Place;
use crate::format::frame::{dependency, is_cpp_library_name, is_toolchain_name};

/// The ELF section of the functions through which a request enters the recorder. The name is
/// stored in users' binaries, so it never changes.
macro_rules! entry_section {
    () => {
        "retry_coverage_entry"
    };
}
pub(crate) use entry_section;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// What `#[global_allocator]` expands to. It has the user's path, and is not their code.
    AllocatorShim,
    /// Code in the entry section. The frames that it calls are the recorder's and the unwinder's.
    RecorderEntry,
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

const OUR_PATHS: &str = concat!(env!("CARGO_CRATE_NAME"), "::");

/// `is_entry` says whether the function's code lies in the entry section.
pub fn of(function: &str, place: Option<&Place>, is_entry: bool) -> Role {
    let last = function.rsplit("::").next().unwrap_or(function);
    let named = |prefix: &str| function.trim_start_matches('<').starts_with(prefix);
    if matches!(last, "__rust_alloc" | "__rust_alloc_zeroed" | "__rust_realloc") {
        return Role::AllocatorShim;
    }
    let package = place.and_then(|place| dependency(&place.shown));
    match place {
        _ if is_entry => Role::RecorderEntry,
        _ if named(OUR_PATHS) => Role::Ours,
        _ if named("doctest_runner_") => Role::Harness,
        Some(place) if place.is_ours => Role::Ours,
        Some(place) if package == Some("std") && place.shown.contains("/test/src/") => {
            Role::Harness
        }
        Some(_) if package == Some("std") => Role::Toolchain,
        Some(_) if package.is_some_and(|package| RUNTIMES.contains(&package)) => Role::Runtime,
        Some(_) => Role::Program,
        None if matches!(function, "main" | "_start") => Role::Startup,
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
