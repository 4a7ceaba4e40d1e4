//! From a symbol to the name that a frame shows.

mod declarations;

use crate::format::cpp_name;
use crate::format::frame::split_outside_brackets;
pub use declarations::Declarations;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mangling {
    Rust,
    Cpp,
    /// A C function, or any function that debug info knows only by its last name.
    None,
}

pub fn mangling(name: &str) -> Mangling {
    match rustc_demangle::try_demangle(name) {
        Ok(_) => Mangling::Rust,
        Err(_) if name.starts_with("_Z") => Mangling::Cpp,
        Err(_) => Mangling::None,
    }
}

/// `None` for a C++ name that cannot be read.
pub fn demangle(name: &str) -> Option<String> {
    match mangling(name) {
        Mangling::Rust => Some(rust(name)),
        Mangling::Cpp => cpp_name::demangle(name),
        Mangling::None => Some(name.to_owned()),
    }
}

/// Whether a symbol names a function better than debug info does.
pub fn says_more(symbol: &str, in_debug_info: Option<&str>) -> bool {
    let is_bare = |name: &str| mangling(name) == Mangling::None;
    in_debug_info.is_none_or(|name| is_bare(name) && !is_bare(symbol) && demangle(symbol).is_some())
}

/// A symbol of C or C++ without its version, and without what GCC adds to a copy or a part of a
/// function, such as `.isra.0` or `.cold`.
pub fn without_suffix(symbol: &str) -> &str {
    match mangling(symbol) {
        Mangling::Rust => symbol,
        _ => symbol.split(['.', '@']).next().filter(|name| !name.is_empty()).unwrap_or(symbol),
    }
}

/// Evens out two differences between the manglings. Legacy spells the arrow of a function type
/// `.>`, and v0 names a trait's default method (tag `Y`) after each type that uses it.
fn rust(name: &str) -> String {
    let text = format!("{:#}", rustc_demangle::demangle(name)).replace(") .> ", ") -> ");
    let mut path = name.strip_prefix("_R").unwrap_or_default();
    while let Some(inner) = path.strip_prefix('I').or_else(|| path.strip_prefix('N')?.get(1..)) {
        path = inner;
    }
    let default_method = || {
        let (qualified, method) = split_outside_brackets(&text, "::")?;
        let (_, name) =
            split_outside_brackets(qualified.strip_prefix('<')?.strip_suffix('>')?, " as ")?;
        Some(format!("{name}::{method}"))
    };
    path.starts_with('Y').then(default_method).flatten().unwrap_or(text)
}
