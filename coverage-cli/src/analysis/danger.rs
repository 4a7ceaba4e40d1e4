//! The requests that are most likely to kill a job. Each is of one line, and has one outcome.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use retry_coverage::format::frame::Frame;
use retry_coverage::format::row::{Numbers, OnFailure};

use super::Analysis;
use super::site::{Member, Site};
use crate::settings::Sort;
use crate::threads;
use crate::verdicts::Verdict;

pub struct Danger<'s, 'a> {
    pub site: &'s Site<'a>,
    pub frame: Frame<'a>,
    pub numbers: Numbers,
    /// Whether it may have held more than `most_bytes`.
    pub is_bound: bool,
    pub on_failure: OnFailure,
    /// What `inject` saw a failure do.
    pub verdict: Option<Verdict>,
    pub was_refused: bool,
    /// The size of the request that was refused, if that is known.
    pub refused_bytes: Option<u64>,
}

impl Danger<'_, '_> {
    /// Whether a process died after it was refused. The job is gone then, whatever the call returns.
    pub fn has_killed(&self) -> bool {
        self.was_refused && self.numbers.lower_bound
    }

    fn rank(&self) -> impl Ord + use<> {
        (
            self.has_killed(),
            self.verdict.is_some_and(Verdict::is_fatal),
            Sort::Most.rank(&self.numbers),
        )
    }
}

/// Those that have killed a job or a trial, and then the largest that are not known to fail safely.
pub fn worst<'s, 'a>(analysis: &'s Analysis<'a>, count: usize) -> Vec<Danger<'s, 'a>> {
    let proven = analysis
        .in_scope
        .iter()
        .filter(|site| site.is_proven_fatal() && !analysis.is_apart(site.in_test));
    let sites = analysis.sites.iter().chain(&analysis.aborts).chain(proven);
    let mut dangers = Vec::from_iter(
        threads::map(Vec::from_iter(sites), |site| of_site(analysis, site)).into_iter().flatten(),
    );
    dangers.sort_by_key(|it| Reverse(it.rank()));
    dangers.truncate(count);
    dangers
}

fn of_site<'s, 'a>(analysis: &Analysis<'a>, site: &'s Site<'a>) -> Option<Danger<'s, 'a>> {
    let mut groups = BTreeMap::<_, Vec<&Member<'_>>>::new();
    let outcome = |it: &Member<'_>| (it.on_failure, it.stack.was_refused);
    for alike in site.members.chunk_by(|a, b| (a.frame, outcome(a)) == (b.frame, outcome(b))) {
        let Frame { file, line, .. } = analysis.frames[alike[0].frame.index()];
        groups.entry((file, line, outcome(&alike[0]))).or_default().extend(alike);
    }
    let is_bound = site.high_water_is_bound();
    let danger = |members: Vec<&Member<'_>>| {
        let (first, is_whole_site) = (members[0], members.len() == site.members.len());
        let mut numbers = Numbers::default();
        members.iter().for_each(|it| numbers.add(it.stack.figures()));
        let at_peak = numbers.peak_bytes.filter(|_| analysis.run.processes.started == 1);
        numbers.most_bytes =
            if is_whole_site { site.numbers.most_bytes } else { numbers.most_bytes.max(at_peak) };
        let mut refusals = analysis.run.last_refusals.iter().map(|it| &it.request);
        Danger {
            site,
            frame: analysis.frames[first.frame.index()],
            numbers,
            is_bound: is_bound || !is_whole_site && members.len() > 1,
            on_failure: first.on_failure,
            verdict: first.verdict,
            was_refused: first.stack.was_refused,
            refused_bytes: refusals
                .find(|it| members.iter().any(|member| member.stack.frames == it.frames))
                .map_or(numbers.max_bytes.filter(|_| numbers.count == 1), |it| {
                    it.numbers().max_bytes
                }),
        }
    };
    let dangers = groups.into_values().map(danger).filter(|it| it.numbers.max_bytes.is_some());
    dangers
        .filter(|it| it.has_killed() || it.on_failure != OnFailure::Returns)
        .max_by_key(Danger::rank)
}
