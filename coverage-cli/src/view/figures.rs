//! Figures and sentences that several views share.

use std::cmp::Reverse;

use retry_coverage::format::row::OnFailure;

use crate::analysis::site::Site;
use crate::analysis::{Analysis, Totals, Unmeasured};
use crate::model::Usage;
use crate::settings::Sort;
use crate::verdicts::Verdict;
use crate::words::{counted, percent, size};

pub const USAGE_COLUMNS: [&str; 3] = ["peak live", "peak reserved", "largest gap"];

pub const ABORTS_IN_SCOPE: &str = "Inside a scope, but aborts on failure, so no retry can help";

/// What a site held at the peak or the gap takes the first column when sites are ranked by it.
pub fn columns(sort: Option<Sort>) -> [&'static str; 5] {
    let held = match sort {
        Some(Sort::Gap) => "at gap",
        Some(Sort::Held) => "held",
        _ => "most",
    };
    [held, "bytes", "count", "largest", "on failure"]
}

/// The figures under [`columns`].
pub fn cells(site @ Site { numbers, .. }: &Site<'_>, sort: Option<Sort>) -> [String; 5] {
    let at_least = |is_bound: bool| if is_bound { "≥" } else { "" };
    let high_water_is_bound = site.high_water_is_bound() && numbers.most_bytes.is_some();
    [
        match sort {
            Some(sort @ (Sort::Gap | Sort::Held)) => size(sort.weight(numbers)),
            _ => format!("{}{}", at_least(high_water_is_bound), size(Sort::Most.weight(numbers))),
        },
        format!("{}{}", at_least(numbers.lower_bound), size(numbers.bytes)),
        format!("{}{}", at_least(numbers.lower_bound), indicatif::HumanCount(numbers.count)),
        size(numbers.max_bytes),
        site.verdict().map_or(on_failure(site.on_failure), Verdict::name).into(),
    ]
}

pub fn on_failure(on_failure: OnFailure) -> &'static str {
    on_failure.known_name().unwrap_or("?")
}

/// Why a kind has no share.
pub fn unmeasured(why: Unmeasured) -> &'static str {
    match why {
        Unmeasured::Uncaptured => "CUDA capture did not happen, so its allocations are unknown",
        Unmeasured::Unnamed => "a program's frames have no names, so its sites are unknown",
    }
}

pub fn headline(totals: &Totals) -> String {
    let sites = counted(totals.sites as u64, "uncovered site");
    if let Some(why) = totals.unmeasured {
        let rest = if totals.sites > 0 {
            format!("; the rest of the data has {sites}")
        } else {
            String::new()
        };
        return format!("not measured: {}{rest}", unmeasured(why));
    }
    match totals.percent_of_bytes() {
        _ if totals.is_empty() => "no allocations were recorded".into(),
        Some(_) if totals.has_no_scopes() => {
            format!(
                "no retry scopes; {} of {sites} would abort on failure",
                totals.sites_that_abort
            )
        }
        Some(share) => format!(
            "{} of {} covered, {sites}{}{}",
            percent(share),
            size(totals.bytes()),
            recoverable(totals).map(|share| format!("; {share} can recover")).unwrap_or_default(),
            if totals.is_partial { " (incomplete data)" } else { "" }
        ),
        None if totals.sites > 0 => format!("{sites}, sizes unknown"),
        None if totals.in_tests.count > 0 => format!("{sites}; only test code allocated"),
        None => format!("{sites}; your own code allocated nothing"),
    }
}

/// A share, or a range of them.
pub fn recoverable(totals: &Totals) -> Option<String> {
    let [least, most] =
        totals.percent_recoverable().filter(|_| totals.covered.count > 0)?.map(percent);
    Some(if least == most { least } else { format!("{least} to {most}") })
}

/// What is at none of the product's sites.
pub fn remainders(totals: &Totals) -> impl Iterator<Item = String> {
    [
        (totals.skipped, "below RETRY_COVERAGE_MIN_SIZE, so without a stack"),
        (totals.in_tests, "in test code, left out of the share; --include-tests counts it"),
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
    let mut usages = Vec::from_iter(&analysis.run.usages);
    usages.sort_by_key(|usage| (!usage.label.is_empty(), Reverse(usage.gap_bytes)));
    let rows = usages.iter().take(most).map(
        |Usage { kind, label, peak_bytes, reserved_bytes, gap_bytes }| {
            let name = if label.is_empty() { "(whole process)" } else { label };
            (format!("{kind} {name}"), [*peak_bytes, *reserved_bytes, *gap_bytes].map(size))
        },
    );
    (rows.collect(), usages.len().saturating_sub(most))
}
