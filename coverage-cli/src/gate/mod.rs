//! Judging a run against a baseline.

pub mod baseline;
pub mod limits;
pub mod matching;

use retry_coverage::Kind;
use retry_coverage::data::KINDS;
use retry_coverage::data::row::Status;

use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::view::words::{percent, size};
use baseline::Accepted;
use limits::{Limits, Percent, Size};

/// A site that fails the gate.
pub struct Finding<'a> {
    pub site: &'a Site<'a>,
    /// For a known site, its largest allocation in the baseline.
    pub grown_from: Option<u64>,
}

impl Finding<'_> {
    pub fn title(&self) -> String {
        let Site { kind, status, numbers, .. } = self.site;
        match self.grown_from {
            Some(before) => format!(
                "{kind} site's largest allocation grew from {} to {}",
                size(before),
                size(numbers.max_bytes)
            ),
            None => format!("new {} {kind} site", status.name()),
        }
    }
}

#[derive(Default)]
pub struct Outcome<'a> {
    pub findings: Vec<Finding<'a>>,
    /// Thresholds that the run missed.
    pub missed: Vec<String>,
    /// Thresholds that the data cannot answer.
    pub unanswered: Vec<String>,
    /// New sites that pass, and why.
    pub excused: Vec<(&'a Site<'a>, &'static str)>,
    pub known: usize,
    /// Accepted, and now run without an uncovered allocation.
    pub fixed: Vec<&'a Accepted>,
    pub unreached: Vec<&'a Accepted>,
}

impl<'a> Outcome<'a> {
    /// With no baseline, uncovered sites are not judged.
    pub fn of(
        analysis: &'a Analysis<'a>,
        baseline: Option<&'a [Accepted]>,
        limits: Limits,
    ) -> Self {
        let mut outcome = Self::default();
        let gates_leaks = limits.fail_on_leaks == Some(true);
        let accepted = baseline.unwrap_or_default();
        let uncovered = analysis.sites.iter().filter(|_| baseline.is_some());
        let sites: Vec<_> =
            uncovered.chain(analysis.leaks.iter().filter(|_| gates_leaks)).collect();
        let mut seen = vec![false; accepted.len()];
        for (&site, entry) in sites.iter().zip(matching::entries_for(&sites, accepted)) {
            let largest = site.numbers.max_bytes;
            // A leak of many small blocks is not small.
            let extent = if site.status == Status::Leaked { site.numbers.bytes } else { largest };
            let is_small =
                limits.allow_below.zip(extent).is_some_and(|(Size(floor), extent)| extent < floor);
            let excuse =
                is_small.then_some("small").or(matching::depends_on_timing(site, &analysis.frames)
                    .then_some("depends on timing"));
            match (entry, excuse) {
                (None, Some(why)) => outcome.excused.push((site, why)),
                (None, None) => outcome.findings.push(Finding { site, grown_from: None }),
                (Some(index), _) => {
                    seen[index] = true;
                    outcome.known += 1;
                    let has_grown = |&before: &u64| {
                        limits
                            .max_growth
                            .zip(largest)
                            .is_some_and(|(factor, now)| now as f64 > before as f64 * factor.0)
                    };
                    if let grown_from @ Some(_) =
                        accepted[index].max_bytes.filter(has_grown).filter(|_| excuse.is_none())
                    {
                        outcome.findings.push(Finding { site, grown_from });
                    }
                }
            }
        }
        let ran = matching::functions_that_ran(analysis);
        let is_gated = |entry: &Accepted| {
            entry.status == Status::Uncovered || entry.status == Status::Leaked && gates_leaks
        };
        let absent = accepted
            .iter()
            .zip(seen)
            .filter(|(entry, seen)| !seen && is_gated(entry))
            .map(|(entry, _)| entry);
        (outcome.fixed, outcome.unreached) = absent
            .partition(|entry| analysis.health.is_complete() && ran.contains(&entry.function));
        limits.fail_under.into_iter().for_each(|least| outcome.check_share(analysis, least));
        limits.max_gap.into_iter().for_each(|most| outcome.check_gap(analysis, most));
        outcome
    }

    fn check_share(&mut self, analysis: &Analysis<'_>, Percent(least): Percent) {
        for kind in KINDS {
            let totals = analysis.totals(kind);
            match totals.percent_of_bytes() {
                Some(share) if share < least => self.missed.push(format!(
                    "{} of {kind} bytes are covered, and --fail-under asks for {least}%",
                    percent(share)
                )),
                None if totals.sites > 0 => self
                    .unanswered
                    .push(format!("--fail-under needs sizes, and the {kind} rows have none")),
                _ => {}
            }
        }
    }

    fn check_gap(&mut self, analysis: &Analysis<'_>, Size(most): Size) {
        let gaps: Vec<_> = analysis
            .data
            .with_status(Status::Usage)
            // Only the pool reserves DEVICE memory. Without it, all of that would count as a gap.
            .filter(|entry| entry.kind == Kind::Host || entry.numbers.reserved_bytes > Some(0))
            .filter_map(|entry| Some((entry, entry.numbers.gap_bytes?)))
            .collect();
        if gaps.is_empty() {
            self.unanswered.push(
                "--max-gap needs `usage` rows, and this data has none; record it again".into(),
            );
        }
        for (entry, gap) in gaps.into_iter().filter(|&(_, gap)| gap > most) {
            let whose = if entry.label.is_empty() {
                "the process".into()
            } else {
                format!("label {:?}", entry.label)
            };
            self.missed.push(format!("the {} gap of {whose} reached {}, and --max-gap allows {}; `report --sort gap` shows who held it", entry.kind, size(gap), size(most)));
        }
    }

    /// Whether missing data leaves the gate without a verdict.
    pub fn is_undecided(&self, analysis: &Analysis<'_>) -> bool {
        !analysis.health.is_complete() || !self.unanswered.is_empty()
    }

    pub fn failed(&self) -> bool {
        !self.findings.is_empty() || !self.missed.is_empty()
    }
}
