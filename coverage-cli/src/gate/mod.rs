//! Judging a run: against an earlier one, against Git's hunks alone, and against thresholds.
//!
//! The earlier run is always a [`Baseline`], read from its file or made from a recording.

pub mod accepted;
pub mod baseline;
pub mod edits;
pub mod evidence;
mod finding;
mod harm;
mod matching;
pub mod rewrite;
pub mod source;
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
use edits::{Edit, Edits};
pub use finding::{Change, Finding};
use harm::Rules;
use matching::Matching;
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
    pub is_partial: bool,
    pub thresholds: Thresholds,
    /// Whether the run saw `malloc` and unedited programs, and the baseline may not have.
    pub baseline_saw_less: bool,
    /// Whether the product has changed since the baseline, and Git could not say where.
    pub lacks_history: bool,
}

impl<'a> Outcome<'a> {
    /// `hunks` has every line that it adds judged. With neither, uncovered sites are not judged.
    pub fn of(
        analysis: &'a Analysis<'a>,
        before: Option<(&'a Baseline, &Edits)>,
        hunks: Option<&Edits>,
        limits: Limits,
    ) -> Self {
        let mut outcome = Self {
            analysis,
            limits,
            findings: Vec::new(),
            unknown: Vec::new(),
            baseline_saw_less: false,
            lacks_history: false,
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
            is_partial: false,
            thresholds: Thresholds::of(analysis, limits),
        };
        match before {
            Some((baseline, edits)) => outcome.compare(baseline, edits),
            None => {
                let aborts = analysis
                    .aborts
                    .iter()
                    .chain(&analysis.unknown_in_scope)
                    .filter(|_| hunks.is_none());
                for site in Vec::from_iter(
                    aborts.chain(&analysis.leaks).filter(|it| outcome.is_gated(it.status)),
                ) {
                    outcome.weigh(Finding::at_site(site, Change::NewSite), 0);
                }
            }
        }
        hunks.inspect(|edits| outcome.judge_hunks(edits));
        // Worst first, since GitHub shows only the first ten.
        outcome.findings.sort_by_key(|it| Reverse(Sort::Most.rank(&it.part.numbers)));
        let has_unmet_entries =
            outcome.known.is_empty() && before.is_some_and(|(it, _)| !it.suite.kinds.is_empty());
        outcome.objections = evidence::objections(analysis, hunks.is_some() || has_unmet_entries);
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

    fn compare(&mut self, baseline: &'a Baseline, edits: &Edits) {
        let (analysis, accepted) = (self.analysis, &baseline.sites);
        let (matching, ran) =
            (Matching::of(analysis, accepted, edits), analysis.functions_that_ran());
        let rules = Rules::new(analysis, edits, &matching, self.limits);
        let mut is_seen = vec![false; accepted.len()];
        for (site, place, lines) in matching.by_site().filter(|it| it.0.status != Class::InScope) {
            let (entry, is_gated) = (place.map(|at| &accepted[at]), self.is_gated(site.status));
            let has_lines =
                entry.is_none_or(|it| !it.lines.is_empty() && site.status != Class::Leaked);
            let excuse = |it| {
                self.excused
                    .extend(is_gated.then(|| (it, "old code that a changed test reaches".into())))
            };
            let mut found = if has_lines { rules.lines(site, lines, excuse) } else { Vec::new() };
            // A lost `try_reserve` leaves a scope with nothing to retry, so that fails unless it is asked not to.
            let is_kept = |it: &Finding<'_>| {
                matches!(it.change, Change::NoLongerFallible) && site.status == Class::AbortsInScope
            };
            found.retain(|it| is_gated || is_kept(it) && self.limits.fail_on_aborts.is_none());
            if let Some((place, entry)) = place.zip(entry).filter(|_| is_gated) {
                is_seen[place] = true;
                self.known.push((site, entry));
                let is_renamed = entry.function != site.function && !ran.contains(&entry.function);
                self.renamed.extend(
                    (is_renamed && edits.text(site.file()).is_some()).then_some((site, entry)),
                );
                let is_explained =
                    found.iter().any(|it| it.part.total() >= site.numbers.bytes.map(|all| all / 2));
                found.extend(
                    has_lines
                        .then(|| rules.callers(site, entry))
                        .into_iter()
                        .flatten()
                        .filter(|_| !is_explained),
                );
                found.extend(rules.growth(site, entry).filter(|_| !is_explained));
            } else if found.len() == lines.len()
                && found
                    .iter()
                    .all(|it| matches!(it.change, Change::NewLine) && it.before.is_none())
            {
                found = vec![Finding::at_site(site, Change::NewSite)];
            }
            let is_old = |it: &Finding<'_>| edits.line(it.part.file, it.part.line) == Edit::Same;
            let through = found.iter().any(is_old).then(|| edits.way_to(analysis, site)).flatten();
            for finding in found {
                let through = through.clone().filter(|_| is_old(&finding));
                self.weigh_change(Finding { through, ..finding });
            }
        }
        self.lacks_history = !edits.is_known() && edits.source.is_some() && baseline.knows_source();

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

    /// With no earlier figures, each added line that allocates is new, as is each that calls a site.
    fn judge_hunks(&mut self, edits: &Edits) {
        let analysis = self.analysis;
        let place = |it: &Finding<'a>| (it.site.kind, it.part.file, it.part.line);
        let is_new = |it: &Part<'_>| {
            edits.line(it.file, it.line) == Edit::Changed && !edits.is_old_text(it.file, it.line)
        };
        let mut known = HashSet::from_iter(self.findings.iter().map(place));
        let sites = analysis.sites.iter().chain(&analysis.aborts).chain(&analysis.unknown_in_scope);
        for site in Vec::from_iter(sites.filter(|it| self.is_gated(it.status))) {
            let mut any_fails = |change, parts: Vec<Part<'a>>| {
                let count = self.findings.len();
                let all = parts
                    .into_iter()
                    .filter(is_new)
                    .map(|part| Finding::at(site, change, part, None));
                let (again, fresh): (Vec<_>, Vec<_>) =
                    all.partition(|it| known.contains(&place(it)));
                fresh.into_iter().for_each(|it| self.weigh_change(it));
                known.extend(self.findings[count..].iter().map(place));
                self.findings.len() > count || !again.is_empty()
            };
            // The callers of a site that fails anyway would only repeat it.
            if !any_fails(Change::NewLine, analysis.calls(site, |_| true)) {
                any_fails(Change::NewCaller, analysis.callers(site, |_| true));
            }
        }
    }

    /// Lets pass what another comparison, with a baseline, does not find.
    pub fn keep_only(&mut self, other: &Self) {
        let sites = HashSet::from_iter(
            other.findings.iter().chain(&other.unknown).map(|it| std::ptr::from_ref(it.site)),
        );
        for list in [&mut self.findings, &mut self.unknown] {
            let accepted = list.extract_if(.., |it| !sites.contains(&std::ptr::from_ref(it.site)));
            self.excused.extend(accepted.map(|it| (it, "the baseline accepts it".into())));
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
        (self.waived, self.is_partial) = (self.missing().cloned().collect(), true);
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
