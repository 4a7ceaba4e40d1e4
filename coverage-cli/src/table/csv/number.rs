//! Whole numbers as a spreadsheet writes them.

use indicatif::HumanCount;

const THOUSANDS_SEPARATORS: [char; 6] = [',', '.', '\'', ' ', '\u{a0}', '\u{202f}'];

/// Reads `1234`, `1,234`, `1 234`, `1234.00` or `1.234E+03`. No locale is assumed, so `1,000` and
/// `1.000`, which may each be one or a thousand, are `None`.
pub fn whole(text: &str) -> Option<u64> {
    text.parse().ok().or_else(|| match (grouped(text), decimal(text)) {
        (Some(_), Some(_)) => None,
        (grouped, decimal) => grouped.or(decimal),
    })
}

/// The number that gives this text when it is written with a thousands separator.
fn grouped(text: &str) -> Option<u64> {
    THOUSANDS_SEPARATORS.into_iter().find_map(|separator| {
        let number = text.replace(separator, "").parse().ok()?;
        (HumanCount(number).to_string() == text.replace(separator, ",")).then_some(number)
    })
}

fn decimal(text: &str) -> Option<u64> {
    let number: f64 = text.replace(',', ".").parse().ok()?;
    (number.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&number)).then_some(number as u64)
}
