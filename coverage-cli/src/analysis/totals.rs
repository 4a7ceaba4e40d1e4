//! One kind's totals, and the shares that are covered.

use std::collections::BTreeMap;

use crate::model::Class;
use retry_coverage::Kind;
use retry_coverage::format::KINDS;
use retry_coverage::format::row::{Numbers, OnFailure};
use retry_coverage::format::text::EMPTY;
use retry_coverage::symbols::Defect;

use super::Analysis;
use crate::model::Stack;

/// Why a kind has no share at all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unmeasured {
    /// Capture of this kind was asked for, and did not happen.
    Uncaptured,
    /// A program's frames have no names, so its uncovered stacks are at no site.
    Unnamed,
}

/// Test code is in `in_tests` alone, unless it counts as the product's.
#[derive(Clone, Default)]
pub struct Totals {
    pub covered: Numbers,
    /// The part of `covered` whose failure reaches the caller.
    pub recoverable: Numbers,
    /// The part of `covered` that aborts.
    pub aborting: Numbers,
    /// Covered or not. No part of the share.
    pub in_tests: Numbers,
    /// At sites.
    pub uncovered: Numbers,
    /// Uncovered, with no own frame: the test harness and the like. No part of the share.
    pub foreign: Numbers,
    /// Uncovered, and too small to have been unwound.
    pub skipped: Numbers,
    pub sites: usize,
    /// How many of `sites` abort.
    pub sites_that_abort: usize,
    pub aborts_in_scope: usize,
    pub test_sites: usize,
    pub scopes: usize,
    pub unmeasured: Option<Unmeasured>,
    /// Whether these are the totals of incomplete data, whose true share may be higher or lower.
    pub is_partial: bool,
    /// Whether the whole run has no scope, in any kind or label.
    is_without_scopes: bool,
}

/// By kind and label. The empty label stands for all.
pub type AllTotals<'a> = BTreeMap<(Kind, &'a str), Totals>;

fn update<'a>(all: &mut AllTotals<'a>, stack: &'a Stack, change: impl Fn(&mut Totals, Numbers)) {
    for label in [EMPTY].into_iter().chain(Some(&*stack.label).filter(|it| !it.is_empty())) {
        change(all.entry((stack.kind, label)).or_default(), stack.figures());
    }
}

pub(super) fn of<'a>(analysis: &Analysis<'a>) -> AllTotals<'a> {
    let (run, mut all) =
        (analysis.run, AllTotals::from_iter(KINDS.map(|kind| ((kind, EMPTY), Totals::default()))));
    // spark-rapids lists the requests inside nested scopes, and no totals of scopes.
    let covered = if run.covered.is_empty() { &run.in_scope } else { &run.covered };
    covered.iter().for_each(|it| update(&mut all, it, |to, n| to.covered.add(n)));
    run.skipped.iter().for_each(|it| update(&mut all, it, |to, n| to.skipped.add(n)));
    analysis.foreign.iter().for_each(|it| update(&mut all, it, |to, n| to.foreign.add(n)));
    for site in [&analysis.sites, &analysis.aborts, &analysis.tests, &analysis.in_scope]
        .into_iter()
        .flatten()
    {
        for member in &site.members {
            update(&mut all, member.stack, |totals, numbers| match site.status {
                _ if analysis.is_apart(member.in_test()) => totals.add_test(site.status, numbers),
                Class::Uncovered => totals.uncovered.add(numbers),
                Class::AbortsInScope => totals.aborting.add(numbers),
                _ if member.on_failure != OnFailure::Unknown => totals.recoverable.add(numbers),
                _ => {}
            });
        }
    }
    for site in
        [&analysis.sites, &analysis.aborts, &analysis.tests, &analysis.scopes].into_iter().flatten()
    {
        for label in site.labels().into_iter().chain([""]) {
            let totals = all.entry((site.kind, label)).or_default();
            match (site.status, analysis.is_apart(site.in_test)) {
                (Class::Covered, is_apart) => totals.scopes += usize::from(!is_apart),
                (_, true) => totals.test_sites += 1,
                (Class::AbortsInScope, _) => totals.aborts_in_scope += 1,
                _ => {
                    totals.sites += 1;
                    totals.sites_that_abort += usize::from(site.on_failure == OnFailure::Aborts);
                }
            }
        }
    }
    let losses = || run.losses.iter();
    let is_uncaptured = losses().any(|loss| loss.kind == Kind::Device);
    let is_unnamed = losses().any(|loss| loss.message.contains(Defect::NO_NAMES));
    for (&(kind, _), totals) in &mut all {
        totals.is_without_scopes = !run.has_scopes();
        totals.is_partial = !analysis.health.is_complete();
        totals.unmeasured = match kind {
            Kind::Device if is_uncaptured => Some(Unmeasured::Uncaptured),
            _ => (is_unnamed && !totals.is_empty()).then_some(Unmeasured::Unnamed),
        };
    }
    all
}

impl Totals {
    /// A test's covered request is also in a `covered` row, which has been added already.
    fn add_test(&mut self, status: Class, numbers: Numbers) {
        self.in_tests.add(numbers);
        if status != Class::Uncovered {
            let covered = &mut self.covered;
            covered.count = covered.count.saturating_sub(numbers.count);
            for (all, part) in [
                (&mut covered.bytes, numbers.bytes),
                (&mut covered.peak_bytes, numbers.peak_bytes),
                (&mut covered.gap_bytes, numbers.gap_bytes),
            ] {
                *all = all.map(|all| all.saturating_sub(part.unwrap_or(0)));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        [self.covered, self.uncovered, self.foreign, self.skipped, self.in_tests]
            .iter()
            .all(|numbers| numbers.count == 0)
    }

    /// Whether a share would say less than the number of sites.
    pub fn has_no_scopes(&self) -> bool {
        self.covered.count == 0
            && (self.sites_that_abort > 0
                || self.is_without_scopes && self.uncovered.bytes.is_some())
    }

    pub fn lacks_sizes(&self) -> bool {
        [self.covered, self.uncovered].iter().any(|it| it.count > 0 && it.bytes.is_none())
    }

    pub fn bytes(&self) -> u64 {
        [self.covered, self.uncovered, self.skipped]
            .iter()
            .filter_map(|numbers| numbers.bytes)
            .fold(0, u64::saturating_add)
    }

    /// `None` if no sizes are known, or the kind is unmeasured.
    pub fn percent_of_bytes(&self) -> Option<f64> {
        let is_known = self.unmeasured.is_none()
            && self.bytes() > 0
            && (self.uncovered.count == 0 || self.uncovered.bytes.is_some());
        is_known.then(|| self.covered.bytes.unwrap_or(0) as f64 * 100.0 / self.bytes() as f64)
    }

    /// The least and the most that can recover, as a share of all bytes. They differ by the covered
    /// bytes whose failure is unknown. `None` if that is all of them.
    pub fn percent_recoverable(&self) -> Option<[f64; 2]> {
        self.percent_of_bytes()?;
        let [covered, recoverable, aborting] =
            [self.covered, self.recoverable, self.aborting].map(|part| part.bytes.unwrap_or(0));
        let share = |bytes: u64| bytes as f64 * 100.0 / self.bytes() as f64;
        (covered == 0 || self.recoverable.count > 0 || self.aborting.count > 0)
            .then(|| [recoverable, covered.saturating_sub(aborting)].map(share))
    }

    /// Functions that open a scope, as a share of those and the uncovered sites.
    pub fn percent_of_sites(&self) -> Option<f64> {
        // A file without sizes lists no scopes either.
        (self.unmeasured.is_none()
            && self.sites + self.scopes > 0
            && (self.sites == 0 || self.uncovered.bytes.is_some()))
        .then(|| self.scopes as f64 * 100.0 / (self.sites + self.scopes) as f64)
    }
}
