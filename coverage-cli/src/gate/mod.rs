//! Judging a run: against a baseline, against a Git revision, and against thresholds.

pub mod accepted;
pub mod baseline;
mod changes;
pub mod evidence;
mod finding;
mod matching;
pub mod rewrite;
pub mod since;
mod thresholds;

use std::cmp::Reverse;

use foldhash::HashSet;

use crate::analysis::Analysis;
use crate::analysis::parts::Part;
use crate::analysis::site::Site;
use crate::model::Class;
use crate::settings::{Limits, Size, Sort};
use crate::words::size;
use accepted::Accepted;
use baseline::Baseline;
pub use finding::{Change, Finding};
use since::NewLines;
use thresholds::Thresholds;

pub struct Outcome<'a> {
    analysis: &'a Analysis<'a>,
    limits: Limits,
    pub findings: Vec<Finding<'a>>,
    /// Those inside a scope that may or may not abort. They allow no verdict.
    pub unknown: Vec<Finding<'a>>,
    /// Changes that pass, and why.
    pub excused: Vec<(Finding<'a>, String)>,
    /// Each site that the baseline accepts, with its entry.
    pub known: Vec<(&'a Site<'a>, &'a Accepted)>,
    /// Those of them that have another name there.
    pub renamed: Vec<(&'a Site<'a>, &'a Accepted)>,
    /// Accepted, and now run without an uncovered allocation.
    pub fixed: Vec<&'a Accepted>,
    /// Accepted as uncovered, and now inside a scope where it aborts.
    pub still_abort: Vec<&'a Accepted>,
    pub unreached: Vec<&'a Accepted>,
    /// Why the run is no evidence at all.
    pub objections: Vec<String>,
    /// What the baseline saw and the run did not.
    pub lacks: Vec<String>,
    /// Why accepted sites may not have been recorded.
    pub hidden: Option<String>,
    /// What `--partial` has excused of those three.
    pub waived: Vec<String>,
    pub thresholds: Thresholds,
    /// Whether the run saw `malloc` and unedited programs, and the baseline may not have.
    pub baseline_saw_less: bool,
}

impl<'a> Outcome<'a> {
    /// With neither a baseline nor new lines, uncovered sites are not judged.
    pub fn of(
        analysis: &'a Analysis<'a>,
        baseline: Option<&'a Baseline>,
        new_lines: Option<&'a NewLines>,
        limits: Limits,
    ) -> Self {
        let mut outcome = Self {
            analysis,
            limits,
            findings: Vec::new(),
            unknown: Vec::new(),
            baseline_saw_less: false,
            excused: Vec::new(),
            known: Vec::new(),
            renamed: Vec::new(),
            fixed: Vec::new(),
            still_abort: Vec::new(),
            unreached: Vec::new(),
            objections: Vec::new(),
            lacks: Vec::new(),
            hidden: None,
            waived: Vec::new(),
            thresholds: Thresholds::of(analysis, limits),
        };
        match baseline {
            Some(baseline) => outcome.compare(baseline),
            None => {
                let aborts = analysis
                    .aborts
                    .iter()
                    .chain(&analysis.unknown_in_scope)
                    .filter(|_| new_lines.is_none());
                for site in Vec::from_iter(
                    aborts.chain(&analysis.leaks).filter(|it| outcome.is_gated(it.status)),
                ) {
                    outcome.weigh(Finding::at_site(site, Change::NewSite), 0);
                }
            }
        }
        new_lines.inspect(|&lines| outcome.judge_lines(lines));
        // Worst first, since GitHub shows only the first ten.
        outcome.findings.sort_by_key(|it| Reverse(Sort::Most.rank(&it.part.numbers)));
        let has_unmet_entries =
            outcome.known.is_empty() && baseline.is_some_and(|it| !it.suite.kinds.is_empty());
        outcome.objections =
            evidence::objections(analysis, new_lines.is_some() || has_unmet_entries);
        outcome
    }

    fn is_gated(&self, status: Class) -> bool {
        match status {
            Class::Leaked => self.limits.fail_on_leaks == Some(true),
            Class::AbortsInScope | Class::UnknownInScope => {
                self.limits.fail_on_aborts == Some(true)
            }
            _ => status == Class::Uncovered,
        }
    }

    fn compare(&mut self, baseline: &'a Baseline) {
        let (analysis, accepted) = (self.analysis, &baseline.sites);
        let sites = Vec::from_iter(analysis.gated().filter(|site| self.is_gated(site.status)));
        let (mut entries, ran) =
            (matching::entries_for(&sites, accepted), analysis.functions_that_ran());
        let today = Vec::from_iter(sites.iter().map(|site| Accepted::of(site, analysis)));
        let renamed = matching::follow_renames(&today, accepted, analysis, &mut entries);
        self.renamed.extend(
            renamed.into_iter().filter_map(|at| Some((sites[at], &accepted[entries[at]?]))),
        );
        let mut is_seen = vec![false; accepted.len()];
        for (site, entry) in sites.into_iter().zip(entries) {
            entry.inspect(|&index| is_seen[index] = true);
            match entry {
                _ if analysis.is_apart(site.in_test) && site.status != Class::Leaked => {}
                Some(index) => self.judge_known(site, &accepted[index]),
                None => self.weigh_change(Finding::at_site(site, Change::NewSite)),
            }
        }

        let unseen = accepted
            .iter()
            .zip(is_seen)
            .filter(|(entry, is_seen)| !is_seen && self.is_gated(entry.status));
        let aborting = HashSet::from_iter(
            analysis.with_tests(Class::AbortsInScope).map(|it| (it.kind, &it.function)),
        );
        let (still_abort, absent): (Vec<_>, Vec<_>) =
            (unseen.map(|(entry, _)| entry)).partition(|entry| {
                entry.status == Class::Uncovered
                    && aborting.contains(&(entry.kind, &entry.function))
            });
        self.still_abort = still_abort;
        self.baseline_saw_less =
            analysis.run.processes.preloaded > 0 && !baseline.suite.is_preloaded;
        (self.lacks, self.hidden) =
            (evidence::lacks(analysis, baseline, &absent), evidence::hidden(analysis, &absent));
        let is_whole =
            analysis.health.is_complete() && self.lacks.is_empty() && self.hidden.is_none();
        (self.fixed, self.unreached) =
            absent.into_iter().partition(|entry| is_whole && ran.contains(&entry.function));
    }

    fn judge_known(&mut self, site: &'a Site<'a>, entry: &'a Accepted) {
        self.known.push((site, entry));
        let (limits, numbers, mut found) = (self.limits, site.numbers, Vec::new());
        if site.status != Class::Leaked {
            let lines = changes::new_lines(&self.analysis.calls(site), entry);
            found.extend(lines.into_iter().map(|(part, look_alikes)| Finding {
                site,
                change: Change::NewLine(look_alikes),
                part,
            }));
            let callers = changes::new_callers(self.analysis.callers(site), entry);
            found.extend(callers.into_iter().map(|part| Finding {
                site,
                change: Change::NewCaller,
                part,
            }));
            let before = entry.most_bytes.filter(|&before| {
                numbers.most_bytes.is_some_and(|now| limits.has_grown(before, now))
            });
            found.extend(before.map(|before| Finding::at_site(site, Change::HoldsMore(before))));
        }
        let asks_for_more = |&before: &u64| {
            limits
                .max_growth
                .zip(numbers.max_bytes)
                .is_some_and(|(factor, now)| now as f64 > before as f64 * factor.0)
        };
        found.extend(
            entry
                .max_bytes
                .filter(asks_for_more)
                .map(|before| Finding::at_site(site, Change::AsksForMore(before))),
        );
        found.into_iter().for_each(|finding| self.weigh_change(finding));
    }

    /// The same lines as a baseline watches: those that allocate, and those that call their site.
    fn judge_lines(&mut self, new: &'a NewLines) {
        let analysis = self.analysis;
        let mut known = HashSet::from_iter(
            self.findings.iter().map(|it| (it.site.kind, it.part.file, it.part.line)),
        );
        for site in Vec::from_iter(
            analysis
                .sites
                .iter()
                .chain(&analysis.aborts)
                .chain(&analysis.unknown_in_scope)
                .filter(|it| self.is_gated(it.status)),
        ) {
            let mut fails = |change, part: Part<'a>| {
                let (place, failed) = ((site.kind, part.file, part.line), self.findings.len());
                if !known.contains(&place) {
                    self.weigh_change(Finding { site, change, part });
                    known.extend((self.findings.len() > failed).then_some(place));
                }
                known.contains(&place)
            };
            let lines =
                analysis.calls(site).into_iter().filter_map(|part| new.blame(&site.function, part));
            // The callers of a site that fails anyway would only repeat it.
            if lines.fold(false, |any, part| fails(Change::NewLine(Vec::new()), part) | any) {
                continue;
            }
            for part in analysis
                .callers(site)
                .into_iter()
                .filter_map(|part| new.blame(&part.name.clone(), part))
            {
                fails(Change::NewCaller, part);
            }
        }
    }

    /// For what is new since a baseline or a revision, which passes if it is small.
    fn weigh_change(&mut self, finding: Finding<'a>) {
        let least = match finding.change {
            _ if finding.site.status == Class::Leaked || finding.is_growth() => 0,
            Change::NewCaller => self.limits.least_of_a_caller().max(self.limits.least_total()),
            _ => self.limits.least_total(),
        };
        self.weigh(finding, least);
    }

    /// A finding passes if it allocated less than `least` in all.
    fn weigh(&mut self, finding: Finding<'a>, least: u64) {
        let Finding { site, part, .. } = &finding;
        // A leak of many small blocks is not small.
        let extent =
            if site.status == Class::Leaked { part.numbers.bytes } else { part.numbers.max_bytes };
        let excuse = if self
            .limits
            .allow_below
            .zip(extent)
            .is_some_and(|(Size(floor), extent)| extent < floor)
        {
            Some("small".into())
        } else {
            let is_small = part.total().is_some_and(|total| total < least);
            is_small.then(|| format!("under {} in all", size(least)))
        };
        match excuse {
            Some(_) if finding.is_growth() => {}
            Some(why) => self.excused.push((finding, why)),
            None if finding.site.status == Class::UnknownInScope => self.unknown.push(finding),
            None => self.findings.push(finding),
        }
    }

    /// What is missing for a verdict, unless the run is knowingly a part of the suite.
    pub fn missing(&self) -> impl Iterator<Item = &String> {
        self.objections.iter().chain(&self.lacks).chain(&self.hidden)
    }

    pub fn allow_partial(&mut self) {
        self.waived = self.missing().cloned().collect();
        (self.objections, self.lacks, self.hidden) = Default::default();
    }

    pub fn is_undecided(&self) -> bool {
        !self.analysis.health.is_complete()
            || !self.thresholds.unanswered.is_empty()
            || self.missing().next().is_some()
            || !self.unknown.is_empty() && !self.failed()
    }

    pub fn failed(&self) -> bool {
        !self.findings.is_empty() || !self.thresholds.missed.is_empty()
    }
}
