//! Sizes, counts, shares and commands as people read them.

use std::ffi::OsStr;

use bytesize::ByteSize;
use retry_coverage::format::text::visible;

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

/// A command line to paste. A word that cannot be shown as it is goes in `$'…'`, with escapes.
pub fn shell(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let quote = |word: &OsStr| {
        let plain = word.to_str().filter(|&text| visible(text) == text);
        match plain.and_then(|text| shlex::try_quote(text).ok()) {
            Some(quoted) => quoted.into_owned(),
            None => {
                let escape = |&byte: &u8| match byte {
                    b' '..=b'~' if !b"'\\".contains(&byte) => char::from(byte).to_string(),
                    _ => format!("\\{byte:03o}"),
                };
                format!("$'{}'", String::from_iter(word.as_encoded_bytes().iter().map(escape)))
            }
        }
    };
    Vec::from_iter(words.into_iter().map(|word| quote(word.as_ref()))).join(" ")
}
