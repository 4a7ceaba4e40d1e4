//! Figures and sentences that several views share.

use std::cmp::Reverse;

use bytesize::ByteSize;
use retry_coverage::data::row::{Numbers, Status};

use crate::analysis::{Analysis, Sort, Totals};
use crate::dataset::Entry;

pub const USAGE_COLUMNS: [&str; 3] = ["peak live", "peak reserved", "largest gap"];

const UNCAPTURED: &str = "CUDA capture did not happen, so its allocations are unknown";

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

/// The gap takes the first column when it is what the sites are ranked by.
pub fn columns(sort: Option<Sort>) -> [&'static str; 4] {
    [if sort == Some(Sort::Gap) { "at gap" } else { "held" }, "bytes", "count", "largest"]
}

/// The figures under [`columns`].
pub fn figures(numbers: &Numbers, sort: Option<Sort>) -> [String; 4] {
    let at_least = if numbers.lower_bound { "≥" } else { "" };
    [
        size(if sort == Some(Sort::Gap) { numbers.gap_bytes } else { numbers.peak_bytes }),
        format!("{at_least}{}", size(numbers.bytes)),
        format!("{at_least}{}", indicatif::HumanCount(numbers.count)),
        size(numbers.max_bytes),
    ]
}

pub fn headline(totals: &Totals) -> String {
    let sites = counted(totals.sites as u64, "uncovered site");
    match totals.percent_of_bytes() {
        _ if totals.is_uncaptured && totals.sites == 0 => UNCAPTURED.into(),
        _ if totals.is_uncaptured => format!("{UNCAPTURED}; `record_alloc` shows {sites}"),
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
            "with no frame of your own (test harness, runtime, dependencies), left out of the share; --own counts a dependency as yours",
        ),
    ]
    .into_iter()
    .filter(|(numbers, _)| numbers.count > 0)
    .map(|(numbers, why)| {
        let bytes = numbers.bytes.map(|bytes| format!(" ({})", size(bytes))).unwrap_or_default();
        format!("{}{bytes} {why}", counted(numbers.count, "allocation"))
    })
}

/// The labels with the largest gaps, each with its figures under [`USAGE_COLUMNS`], and how many
/// more there are.
pub fn usage(analysis: &Analysis<'_>, most: usize) -> (Vec<(String, [String; 3])>, usize) {
    let mut entries: Vec<_> = analysis.data.with_status(Status::Usage).collect();
    entries.sort_by_key(|entry| (!entry.label.is_empty(), Reverse(entry.numbers.gap_bytes)));
    let rows = entries.iter().take(most).map(|Entry { kind, label, numbers, .. }| {
        let name = if label.is_empty() { "(whole process)" } else { label };
        (
            format!("{kind} {name}"),
            [numbers.peak_bytes, numbers.reserved_bytes, numbers.gap_bytes].map(size),
        )
    });
    (rows.collect(), entries.len().saturating_sub(most))
}
