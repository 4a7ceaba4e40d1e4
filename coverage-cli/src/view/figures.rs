//! Figures and sentences that several views share.

use std::cmp::Reverse;

use retry_coverage::format::function::canonical;
use retry_coverage::format::row::{Numbers, OnFailure};

use crate::analysis::callers;
use crate::analysis::site::{Caller, Site};
use crate::analysis::{Analysis, Totals, Unmeasured};
use crate::model::Usage;
use crate::settings::Sort;
use crate::site_name::place;
use crate::verdicts::Verdict;
use crate::words::{counted, percent, size};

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
pub fn cells(site: &Site<'_>, sort: Option<Sort>) -> [String; 5] {
    let outcome = site.verdict().map_or(on_failure(site.on_failure), Verdict::name);
    of_numbers(&site.numbers, site.high_water_is_bound(), sort, outcome)
}

/// A row for each main caller of a wrapper: its name, its place, and its figures under [`columns`].
pub fn callers(analysis: &Analysis<'_>, site: &Site<'_>) -> Vec<(String, String, [String; 5])> {
    let row = |Caller { frame, numbers, is_bound }| {
        let frame = analysis.frames[frame.index()];
        let cells = of_numbers(&numbers, is_bound, analysis.sort, "");
        (canonical(frame.function), place(frame.file, frame.line), cells)
    };
    callers::main(analysis, site).into_iter().map(row).collect()
}

fn at_least(is_bound: bool, bytes: Option<u64>) -> String {
    format!("{}{}", if is_bound && bytes.is_some() { "≥" } else { "" }, size(bytes))
}

fn of_numbers(numbers: &Numbers, is_bound: bool, sort: Option<Sort>, outcome: &str) -> [String; 5] {
    [
        match sort {
            Some(sort @ (Sort::Gap | Sort::Held)) => {
                at_least(numbers.lower_bound, sort.weight(numbers))
            }
            _ => at_least(is_bound && numbers.most_bytes.is_some(), Sort::Most.weight(numbers)),
        },
        at_least(numbers.lower_bound, numbers.bytes),
        format!(
            "{}{}",
            if numbers.lower_bound { "≥" } else { "" },
            indicatif::HumanCount(numbers.count)
        ),
        size(numbers.max_bytes),
        outcome.into(),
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
        Some(_) if totals.has_no_scopes() && totals.sites_that_abort == 0 => {
            format!("no retry scopes; {sites} allocated {}", size(totals.bytes()))
        }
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
        None if totals.sites > 0 || totals.lacks_sizes() => format!("{sites}, sizes unknown"),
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

/// The peaks of the whole process, and of the labels with the largest gaps.
pub struct Usages {
    /// The last two are left out if nothing was reserved.
    pub columns: &'static [&'static str],
    pub rows: Vec<(String, Vec<String>)>,
    /// How many more labels there are.
    pub more: usize,
}

pub fn usages(analysis: &Analysis<'_>, most: usize) -> Usages {
    let (run, columns) = (analysis.run, &["peak live", "peak reserved", "largest gap"]);
    let columns = &columns[..if run.has_reservations() { 3 } else { 1 }];
    let mut usages = Vec::from_iter(&run.usages);
    usages.sort_by_key(|usage| {
        (!usage.label.is_empty(), Reverse((usage.gap_bytes, usage.peak_bytes)))
    });
    let row = |Usage { kind, label, peak_bytes, reserved_bytes, gap_bytes }: &Usage| {
        let name = if label.is_empty() { "(whole process)" } else { label };
        let figures = [*peak_bytes, *reserved_bytes, *gap_bytes]
            .map(|it| at_least(run.has_killed_process(), it));
        (format!("{kind} {name}"), figures[..columns.len()].to_vec())
    };
    let rows = usages.iter().copied().take(most).map(row).collect();
    Usages { columns, rows, more: usages.len().saturating_sub(most) }
}

/// A figure, and the rest of its sentence. `None` for data that no process of ours wrote.
pub fn resident(analysis: &Analysis<'_>) -> Option<(String, String)> {
    let Some(bytes) = analysis.resident_bytes() else {
        let unknown = "was resident at the peak: this recording does not say";
        return (analysis.health.processes > 0).then(|| ("?".into(), unknown.into()));
    };
    let more = match analysis.explained() {
        Some((anonymous, share)) => format!(
            "The recorded peak is {:.0}% of the {} that was anonymous",
            share * 100.0,
            at_least(false, Some(anonymous))
        ),
        None => "That includes code, stacks, `mmap` and the recorder".into(),
    };
    let figure = at_least(analysis.run.has_killed_process(), Some(bytes));
    Some((figure, format!("was resident at the peak. {more}")))
}
