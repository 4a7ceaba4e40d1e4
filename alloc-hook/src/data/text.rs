//! Users' text: kept harmless in terminals and files, and read as a spreadsheet saves it.

use std::borrow::Cow;

/// Writes control characters, and those that reorder text or break XML, as escapes like `\u{1b}`.
pub fn visible(text: &str) -> Cow<'_, str> {
    let hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if plain_ascii || !text.contains(hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Reads `1234`, `1,234`, `1 234`, `1234.00` or `1.234E+03`. `1,000` and `1.000` may each be one or
/// a thousand, so they are `None`.
pub(super) fn whole_number(text: &str) -> Option<u64> {
    text.parse().ok().or_else(|| {
        let mark = text.chars().find(|c| !c.is_ascii_digit())?;
        let (first, rest) = text.split_once(mark)?;
        let is_grouped = matches!(mark, ',' | '.' | '\'' | ' ' | '\u{a0}' | '\u{202f}')
            && (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest.split(mark).all(|group| group.len() == 3 && group.parse::<u16>().is_ok());
        if is_grouped {
            let is_clear = rest != "000" || !matches!(mark, ',' | '.');
            return text.replace(mark, "").parse().ok().filter(|_| is_clear);
        }
        let number: f64 = text.replace(',', ".").parse().ok()?;
        (number.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&number)).then_some(number as u64)
    })
}
