//! The kinds of call that a standard library allocates in.

use crate::format::function::canonical;

/// What a function of a standard library is documented to do without memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `try_reserve` and its like, and `new (std::nothrow)`. They exist to return the failure.
    Fallible,
    /// `Box::try_new` and its like. The callers that they have in std abort on their error.
    TryNew,
    /// `reserve` and `reserve_exact`, which abort on the error of a fallible call.
    Reserve,
    /// `read_to_end` and its like, which return the error of a fallible call.
    Read,
    /// The allocator's own interface. It gives null, and nothing says that anyone looks.
    Raw,
    /// C++'s `new`.
    Throwing,
    Other,
}

impl Call {
    pub fn of(function: &str) -> Self {
        if function.starts_with("operator new") {
            return if function.ends_with(" nothrow") { Self::Fallible } else { Self::Throwing };
        }
        // The method alone, as generic arguments may name any of the program's functions.
        match canonical(function).rsplit("::").next().unwrap_or_default() {
            "try_reserve" | "try_reserve_exact" | "try_with_capacity" | "try_with_capacity_in" => {
                Self::Fallible
            }
            "reserve" | "reserve_exact" => Self::Reserve,
            "read_to_end" | "read_to_string" | "read" => Self::Read,
            "alloc" | "alloc_zeroed" | "realloc" | "allocate" | "allocate_zeroed" | "grow"
            | "grow_zeroed" | "shrink" => Self::Raw,
            method if method.starts_with("try_new") => Self::TryNew,
            _ => Self::Other,
        }
    }
}
