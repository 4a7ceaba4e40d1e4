//! Keeping users' text harmless in terminals and files.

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

/// Like `""`, but at a real address. With AVX-512, `memcmp` is tens of times slower on a dangling one.
pub const EMPTY: &str = "-".split_at(0).0;
