//! The text of a frame, and of a stack: innermost first, joined by ` -> `.

use std::fmt::Write;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::text::visible;

pub const SEPARATOR: &str = " -> ";
/// Stands for the outer frames of a stack that was too deep.
pub const CUT: &str = "[stack cut]";
/// Stands for a frame that no file holds, or for a stack with none to show.
pub const UNKNOWN: &str = "[unknown]";
/// The first folder of a source file that is in neither the workspace nor a package.
pub const EXTERNAL: &str = "external";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub function: &'a str,
    /// For a JVM frame this may also be `Native Method` or `Unknown Source`.
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

impl<'a> Frame<'a> {
    /// Reads `function (file:line)`, the JVM's `method(File.java:line)`, or a bare name.
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim();
        Self::with_place(text).unwrap_or(Self { function: text, file: None, line: None })
    }

    fn with_place(text: &'a str) -> Option<Self> {
        let inner = text.strip_suffix(')')?;
        let balanced = opening(inner)
            .filter(|&open| !inner[..open].contains(" (") || inner[..open].ends_with(' '));
        let open = balanced.or_else(|| Some(inner.rfind(" (")? + 1))?;
        let (function, place) = (inner[..open].trim_end(), &inner[open + 1..]);
        let numbered =
            place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let (file, line) = match numbered {
            Some((file, line)) => (file, Some(line).filter(|&line| line != 0)),
            None if matches!(place, "Native Method" | "Unknown Source") => (place, None),
            None if [".java", ".scala", ".kt", ".rs"].iter().any(|end| place.ends_with(end)) => {
                (place, None)
            }
            None => return None,
        };
        (!function.is_empty()).then_some(Self { function, file: Some(file), line })
    }

    /// The frame as it stands in a stack. An arrow that would read as a separator becomes `→`.
    pub fn to_text(self) -> String {
        let mut text = self.function.to_owned();
        if let Some(file) = self.file {
            let _ = write!(text, " ({file}:{})", self.line.unwrap_or(0));
        }
        text = visible(&text).into_owned();
        // Two arrows may share a space, so that one pass leaves the second.
        while split(&text).nth(1).is_some() {
            text = split(&text).collect::<Vec<_>>().join(" → ");
        }
        text
    }
}

/// The frames of a stack. The arrow of a function type, as in `fn(A) -> B`, separates nothing.
pub fn split(stack: &str) -> impl Iterator<Item = &str> {
    static ARROW: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(SEPARATOR));
    let mut rest = Some(stack).filter(|stack| !stack.is_empty());
    std::iter::from_fn(move || {
        let text = rest.take()?;
        match ARROW.find_iter(text.as_bytes()).find(|&at| !ends_with_parameters(&text[..at])) {
            Some(at) => {
                rest = Some(&text[at + SEPARATOR.len()..]);
                Some(&text[..at])
            }
            None => Some(text),
        }
    })
}

fn ends_with_parameters(text: &str) -> bool {
    let Some(inner) = text.trim_end().strip_suffix(')') else { return false };
    let before_digits = inner.trim_end_matches(|c: char| c.is_ascii_digit());
    if before_digits.ends_with(':') {
        return false;
    }
    let Some(open) = opening(inner) else { return false };
    let before = inner[..open].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let word = &inner[before.len()..open];
    !before.ends_with('.')
        && matches!(word.strip_prefix("Async").unwrap_or(word), "fn" | "Fn" | "FnMut" | "FnOnce")
}

/// The `(` that a `)` after `text` would close. The bound keeps a hostile line from taking
/// quadratic time.
fn opening(text: &str) -> Option<usize> {
    let mut depth = 0_u32;
    for (at, byte) in text.bytes().enumerate().rev().take(4096) {
        match byte {
            b'(' if depth == 0 => return Some(at),
            b'(' => depth -= 1,
            b')' => depth += 1,
            _ => {}
        }
    }
    None
}

/// The package of a dependency's path: `serde_json` for `serde_json-1.0.9/src/de.rs`.
pub fn dependency(file: &str) -> Option<&str> {
    let (folder, _) = file.split_once('/')?;
    let is_version = |text: &str| {
        let mut parts = text.splitn(3, '.');
        let mut number = || parts.next().is_some_and(|part| part.parse::<u64>().is_ok());
        number()
            && number()
            && parts.next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit()))
    };
    let dash = folder.match_indices('-').map(|(at, _)| at).find(|at| is_version(&folder[at + 1..]));
    dash.map(|at| &folder[..at]).or((folder == EXTERNAL).then_some(folder))
}

/// A path in the project, which may have a folder such as `external` or `parser-2.0.0`.
pub fn in_project(path: &str) -> String {
    format!("{}{path}", if dependency(path).is_some() { "./" } else { "" })
}

/// Whether a function is the standard library's, for when there is no path to judge by.
pub fn is_toolchain_name(function: &str) -> bool {
    let in_toolchain = |path: &str| {
        let path = path.trim_start_matches(['<', '&', '*', '[', '(']);
        let path = ["mut ", "const ", "dyn "]
            .iter()
            .fold(path, |path, word| path.strip_prefix(word).unwrap_or(path));
        let first =
            path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let is_primitive_or_parameter =
            function.starts_with('<') && !path[first.len()..].starts_with("::");
        is_primitive_or_parameter
            || matches!(
                first,
                "std" | "core" | "alloc" | "test" | "getopts" | "hashbrown" | "__rustc"
            )
    };
    let implemented = function.starts_with('<').then(|| function.rsplit_once(" as ")).flatten();
    function.starts_with("__rust")
        || in_toolchain(function) && implemented.is_none_or(|(_, name)| in_toolchain(name))
}

/// A library's file name without `.so` and its version.
pub fn library_name(file: &str) -> &str {
    file.split_once(".so").map_or(file, |(name, _)| name)
}

/// Stands for the library of a patched allocator's entry, wherever its code lies.
pub const ALLOCATOR: &str = "patched-allocator";

/// Whether a [`library_name`] is that of a system library whose frames say nothing about the program.
pub fn is_c_runtime_library(name: &str) -> bool {
    let names =
        "libc libdl libpthread libgcc_s libstdc++ libc++ libc++abi linux-vdso libcuda libcupti";
    names.split(' ').chain([ALLOCATOR]).any(|known| known == name)
        || ["libc-2.", "libpthread-2.", "ld-2.", "ld-linux", "ld-musl"]
            .iter()
            .any(|it| name.starts_with(it))
}

/// Whether a C++ function is the standard library's, wherever its code lies.
pub fn is_cpp_library_name(function: &str) -> bool {
    ["std::", "__gnu_cxx::", "__cxxabiv1::", "__cxa_", "operator new", "_GLOBAL__sub_I_eh_alloc"]
        .iter()
        .any(|it| function.starts_with(it))
}

/// Splits a Rust name at the first `separator` that no bracket encloses.
pub fn split_outside_brackets<'a>(name: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (bytes, mut depth) = (name.as_bytes(), 0_u32);
    for (at, byte) in bytes.iter().enumerate() {
        if depth == 0 && bytes[at..].starts_with(separator.as_bytes()) {
            return Some((&name[..at], &name[at + separator.len()..]));
        }
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' if bytes[..at].ends_with(b"-") => {}
            b'>' | b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
