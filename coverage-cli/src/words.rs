//! Sizes, counts and shares as people read them.

use bytesize::ByteSize;

pub fn size(bytes: impl Into<Option<u64>>) -> String {
    bytes.into().map_or("?".into(), |bytes| ByteSize(bytes).display().iec().to_string())
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Rounded down, so that only everything reads as 100%.
pub fn percent(percent: f64) -> String {
    format!("{:.1}%", (percent * 10.0).floor() / 10.0)
}

/// The first few names, and how many more there are.
pub fn few(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let first =
        Vec::from_iter(names.by_ref().take(5).map(|name| name.as_ref().to_owned())).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
