//! Makes any name safe to show.

use std::borrow::Cow;

/// Spells out the characters that XML forbids, that end a line or that reorder the text around them.
pub(crate) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let disruptive = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        if c.is_control() || disruptive {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A visible function name that is never blank.
pub(crate) fn function_name(function: &str) -> String {
    match visible(function).trim() {
        "" => "[unnamed]".to_owned(),
        name => name.to_owned(),
    }
}

/// Puts the telling part of a Rust name at its end: `<a::Sort as b::Stream>::poll::{{closure}}`
/// becomes `a::Sort::poll`.
pub(crate) fn compact_name(function: &str) -> String {
    let name = function.trim_end_matches("::{{closure}}");
    let parts = || {
        let (qualified, method) = name.strip_prefix('<')?.rsplit_once(">::")?;
        let (on, _) = qualified.rsplit_once(" as ")?;
        let on = on.split('<').next()?;
        (on.contains("::") && on.starts_with(char::is_alphabetic))
            .then(|| format!("{on}::{method}"))
    };
    function_name(parts().as_deref().unwrap_or(name))
}

/// At most `limit` characters from the end, which is the telling part of a qualified name.
pub(crate) fn tail(text: &str, limit: usize) -> String {
    match text.chars().count() {
        length if length <= limit => text.to_owned(),
        _ if limit < 3 => String::new(),
        length => "..".chars().chain(text.chars().skip(length + 2 - limit)).collect(),
    }
}

/// Escapes visible text for the content of an XML element.
pub(crate) fn xml(text: &str) -> Cow<'_, str> {
    quick_xml::escape::partial_escape(text)
}

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u128) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
