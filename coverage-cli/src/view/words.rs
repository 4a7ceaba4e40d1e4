//! Figures and sentences that several views share.

use bytesize::ByteSize;
use retry_coverage::data::row::Numbers;

use crate::analysis::Totals;

pub const COLUMNS: [&str; 4] = ["held", "bytes", "count", "largest"];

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

/// The figures under [`COLUMNS`].
pub fn figures(numbers: &Numbers) -> [String; 4] {
    let at_least = if numbers.lower_bound { "≥" } else { "" };
    [
        size(numbers.peak_bytes),
        format!("{at_least}{}", size(numbers.bytes)),
        format!("{at_least}{}", indicatif::HumanCount(numbers.count)),
        size(numbers.max_bytes),
    ]
}

pub fn headline(totals: &Totals) -> String {
    let sites = counted(totals.sites as u64, "uncovered site");
    match totals.percent_of_bytes() {
        _ if totals.is_empty() => "no allocations were recorded".into(),
        Some(share) => format!("{} of {} covered, {sites}", percent(share), size(totals.bytes())),
        None if totals.sites > 0 => format!("{sites}, sizes unknown"),
        None => format!("{sites}; your own code allocated nothing"),
    }
}

/// What was uncovered and is at no site.
pub fn remainders(totals: &Totals) -> impl Iterator<Item = String> {
    [
        (totals.skipped, "below RETRY_COVERAGE_MIN_SIZE, so without a stack"),
        (
            totals.foreign,
            "with no frame of your own (test harness, runtime), left out of the share",
        ),
    ]
    .into_iter()
    .filter(|(numbers, _)| numbers.count > 0)
    .map(|(numbers, why)| {
        let bytes = numbers.bytes.map(|bytes| format!(" ({})", size(bytes))).unwrap_or_default();
        format!("{}{bytes} {why}", counted(numbers.count, "allocation"))
    })
}
