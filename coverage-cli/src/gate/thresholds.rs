//! The checks of a run that need no baseline.

use crate::model::{Run, Stack};
use retry_coverage::Kind;
use retry_coverage::format::KINDS;

use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::settings::{Limits, Percent, Size};
use crate::words::{percent, size};

#[derive(Default)]
pub struct Thresholds {
    /// Those that the run missed.
    pub missed: Vec<String>,
    /// Those that the data cannot answer.
    pub unanswered: Vec<String>,
}

impl Thresholds {
    pub fn of(analysis: &Analysis<'_>, limits: Limits) -> Self {
        let mut found = Self::default();
        limits.fail_under.into_iter().for_each(|least| found.check_share(analysis, least));
        limits.max_gap.into_iter().for_each(|most| found.check_gap(analysis, most));
        if limits.fail_on_aborts == Some(true) {
            found.check_aborts_are_known(analysis);
        }
        found
    }

    fn check_aborts_are_known(&mut self, analysis: &Analysis<'_>) {
        let Run { in_scope, covered, .. } = analysis.run;
        let requests = |stacks: &[Stack]| {
            stacks.iter().map(|it| it.numbers().count).fold(0, u64::saturating_add)
        };
        let lacks_lines = |site: &Site<'_>| site.kind == Kind::Host && site.file().is_none();
        let lack = match requests(in_scope) {
            stacks if stacks < requests(covered) => {
                "the stacks of covered allocations, and this data lacks them; record it again with this release"
            }
            _ if in_scope.iter().any(|stack| stack.frames.is_empty()) => {
                "the stacks of all covered allocations; record without RETRY_COVERAGE_MIN_SIZE"
            }
            _ if analysis.unknown_in_scope.iter().any(lacks_lines) => {
                "line tables; set `debug = \"line-tables-only\"` in the Cargo profile"
            }
            _ if !has_share(analysis) && analysis.sites.is_empty() => {
                "allocations by the product's code, and there were none; --include-tests counts test code"
            }
            _ => return,
        };
        self.unanswered.push(format!("--fail-on-aborts needs {lack}"));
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
                None if totals.in_tests.count > 0 && !has_share(analysis) => self.unanswered.push(format!(
                    "--fail-under has nothing to judge, as only test code allocated {kind} memory; --include-tests counts it"
                )),
                _ => {}
            }
        }
    }

    fn check_gap(&mut self, analysis: &Analysis<'_>, Size(most): Size) {
        let gaps: Vec<_> = (analysis.run.usages.iter())
            // Only the pool reserves DEVICE memory. Without it, all of that would count as a gap.
            .filter(|usage| usage.kind == Kind::Host || usage.reserved_bytes > Some(0))
            .filter_map(|usage| Some((usage, usage.gap_bytes?)))
            .collect();
        if gaps.is_empty() {
            self.unanswered.push(
                "--max-gap needs `usage` rows, and this data has none; record it again".into(),
            );
        }
        for (usage, gap) in gaps.into_iter().filter(|&(_, gap)| gap > most) {
            let whose = if usage.label.is_empty() {
                "the process".into()
            } else {
                format!("label {:?}", usage.label)
            };
            self.missed.push(format!("the {} gap of {whose} reached {}, and --max-gap allows {}; `report --sort gap` shows who held it", usage.kind, size(gap), size(most)));
        }
    }
}

fn has_share(analysis: &Analysis<'_>) -> bool {
    KINDS.into_iter().any(|kind| analysis.totals(kind).percent_of_bytes().is_some())
}
