//! How a site is identified and placed, wherever its function, file and line come from.

/// Whether a name has no module or class, as that of an inlined function may not.
pub fn is_bare(function: &str) -> bool {
    !function.contains("::") && !function.contains('.')
}

/// With its kind, a site's identity: the function, and its file too if the name is bare.
pub fn id(function: &str, file: Option<&str>) -> String {
    file.filter(|_| is_bare(function))
        .map_or_else(|| function.to_owned(), |file| format!("{function} ({file})"))
}

/// What a site is written in, which decides the advice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Rust,
    /// Or C++.
    C,
    Jvm,
}

impl Language {
    pub fn of(file: Option<&str>) -> Self {
        match file.map(|file| file.rsplit('.').next().unwrap_or(file)) {
            None | Some("rs") => Self::Rust,
            Some("java" | "scala" | "kt" | "Unknown Source" | "Native Method") => Self::Jvm,
            Some(_) => Self::C,
        }
    }
}

/// `file:line`, or as much of it as is known.
pub fn place(file: Option<&str>, line: Option<u32>) -> String {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    file.map(|file| format!("{file}{line}")).unwrap_or_default()
}
