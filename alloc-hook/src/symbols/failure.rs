//! What a request does when it fails, judged by the calls in std that made it.

use crate::format::function::canonical;
use crate::format::row::OnFailure;

/// What a function of std means for the requests made below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StdCall {
    /// `try_reserve` and its like. Every caller in std passes their error on.
    PassedOn,
    /// `try_new` and its like. Some callers in std turn their error into an abort.
    Fallible,
    /// The allocator's own interface, which returns null.
    Raw,
    /// C++'s `new`.
    Throwing,
    Other,
}

impl StdCall {
    pub fn of(function: &str) -> Self {
        // The method alone, as generic arguments may name any of the program's functions.
        match canonical(function).rsplit("::").next().unwrap_or_default() {
            "try_reserve" | "try_reserve_exact" | "try_with_capacity" | "try_with_capacity_in" => {
                Self::PassedOn
            }
            "alloc" | "alloc_zeroed" | "realloc" | "malloc" | "calloc" | "memalign"
            | "aligned_alloc" | "posix_memalign" => Self::Raw,
            method if method.starts_with("try_new") => Self::Fallible,
            _ => Self::Other,
        }
    }

    /// For a function of libc or of C++'s standard library.
    pub fn of_c(function: &str) -> Self {
        match function {
            "strdup" | "strndup" | "wcsdup" | "reallocarray" | "asprintf" | "vasprintf"
            | "getline" | "getdelim" | "realpath" | "fopen" | "fdopen" | "opendir" => {
                Self::Fallible
            }
            _ if function.ends_with(" nothrow") => Self::Fallible,
            _ if function.starts_with("operator new") => Self::Throwing,
            _ => Self::Other,
        }
    }
}

/// `calls` are the frames of std between the allocator and the code that called std, innermost
/// first. There are none if the request did not come through std.
pub fn on_failure(mut calls: impl DoubleEndedIterator<Item = StdCall>) -> OnFailure {
    match calls.next_back() {
        None => OnFailure::Unknown,
        Some(StdCall::Other) if !calls.any(|call| call == StdCall::PassedOn) => OnFailure::Aborts,
        Some(_) => OnFailure::Returns,
    }
}

/// `calls` are the frames of libc and C++'s library between `malloc` and the code that called them.
pub fn on_failure_in_c(calls: impl Iterator<Item = StdCall> + Clone) -> OnFailure {
    let has = |wanted| calls.clone().any(|call| call == wanted);
    match calls.clone().count() {
        _ if has(StdCall::Fallible) => OnFailure::Returns,
        _ if has(StdCall::Throwing) => OnFailure::Throws,
        0 => OnFailure::Returns,
        _ => OnFailure::Unknown,
    }
}
