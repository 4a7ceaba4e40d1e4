//! Summing trials up: a verdict for each line and site, and one finding for each distinct fault.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::plan::Trial;
use super::survey::{Line, Stack, Target};
use crate::model::FrameId;
use crate::verdicts::{Cause, Done, Extent, Finding, Share, Tried, TriedLine, Verdict};

/// Failed requests whose stacks agree this far are taken for one fault.
const MOST_FRAMES: usize = 8;

/// The trials that were made, in any order.
pub struct Results<'a> {
    targets: &'a [&'a Target],
    /// By the place of the line among all of the targets' lines.
    by_line: Vec<Vec<(Trial<'a>, Done)>>,
}

impl<'a> Results<'a> {
    pub fn new(targets: &'a [&'a Target]) -> Self {
        Self {
            targets,
            by_line: targets.iter().flat_map(|it| &it.lines).map(|_| Vec::new()).collect(),
        }
    }

    /// As [`plan::trials`](super::plan::trials) needs them.
    pub fn lines(&self) -> Vec<&'a Line> {
        self.targets.iter().flat_map(|it| &it.lines).collect()
    }

    pub fn add(&mut self, trial: Trial<'a>, done: Done) {
        self.by_line[trial.place].push((trial, done));
    }

    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut Done> {
        self.by_line.iter_mut().flatten().map(|(_, done)| done)
    }

    /// By the word that names each trial's failure.
    pub fn done(&self) -> BTreeMap<String, Done> {
        self.by_line
            .iter()
            .flatten()
            .map(|(trial, done)| (trial.failure.to_string(), done.clone()))
            .collect()
    }

    pub fn extent(&self) -> Extent {
        let mut extent = Extent::default();
        for (line, trials) in self.lines().into_iter().zip(&self.by_line) {
            let (fired, stacks) = (fired(trials).count(), stacks_tried(trials));
            let caller = |it: &Stack| it.frames.get(it.depth + 1).copied();
            let callers = |stacks: &mut dyn Iterator<Item = &Stack>| {
                BTreeSet::<Option<FrameId>>::from_iter(stacks.map(caller)).len()
            };
            extent.lines += Share::of(fired.min(1), 1);
            extent.callers +=
                Share::of(callers(&mut stacks.iter().copied()), callers(&mut line.stacks.iter()));
            extent.stacks += Share::of(stacks.len(), line.stacks.len());
            extent.requests += Share { tried: fired as u64, all: line.count };
            extent.not_reached += (trials.len() - fired) as u64;
            let is_unchecked =
                |it: &&Done| it.seen.is_unchecked_for_leaks && it.seen.cause.verdict().is_good();
            extent.unchecked_for_leaks +=
                trials.iter().map(|it| &it.1).filter(is_unchecked).count() as u64;
        }
        extent
    }

    pub fn sites(&self, replay: &dyn Fn(&Trial<'_>, &Done) -> String) -> Vec<Tried> {
        let mut by_line = self.by_line.iter();
        let site = |target: &&Target| {
            let mut lines: Vec<TriedLine> = Vec::new();
            for (line, trials) in target.lines.iter().zip(by_line.by_ref()) {
                let tried = line_of(line, trials, replay);
                match lines.iter_mut().find(|it| (&it.file, it.line) == (&tried.file, tried.line)) {
                    Some(known) => known.merge(tried),
                    None => lines.push(tried),
                }
            }
            Tried::of(target.kind, &target.function, lines)
        };
        self.targets.iter().filter_map(site).collect()
    }
}

fn fired<'a, 'b>(trials: &'b [(Trial<'a>, Done)]) -> impl Iterator<Item = &'b (Trial<'a>, Done)> {
    trials.iter().filter(|(_, done)| done.seen.cause != Cause::NotReached)
}

fn stacks_tried<'a>(trials: &[(Trial<'a>, Done)]) -> Vec<&'a Stack> {
    let stacks = fired(trials)
        .filter(|(_, done)| done.is_planned_stack)
        .map(|(it, _)| (it.stack.paths.whole, it.stack));
    BTreeMap::from_iter(stacks).into_values().collect()
}

fn line_of(
    line: &Line,
    trials: &[(Trial<'_>, Done)],
    replay: &dyn Fn(&Trial<'_>, &Done) -> String,
) -> TriedLine {
    let worst = fired(trials).min_by_key(|(_, done)| done.seen.cause);
    let harmless = trials
        .iter()
        .map(|it| &it.1)
        .filter(|it| it.seen.cause > Cause::Assertion && it.seen.cause != Cause::NotReached);
    let harmless = HashSet::from_iter(harmless.flat_map(|it| prefixes(&it.stack)));
    let mut faults = BTreeMap::<_, Vec<_>>::new();
    for it @ (_, done) in trials.iter().filter(|(_, done)| done.seen.cause <= Cause::Unclear) {
        // With no place to go by, the fault is put where the stack leaves those that did no harm.
        let place = match done.seen.ended_at.first() {
            Some(frame) => std::slice::from_ref(frame),
            None if done.seen.cause == Cause::Unclear => &[],
            None => prefixes(&done.stack)
                .find(|it| !harmless.contains(it))
                .or(prefixes(&done.stack).last())
                .unwrap_or_default(),
        };
        faults.entry((done.seen.cause, place)).or_default().push(it);
    }
    let finding = |trials: Vec<&(Trial<'_>, Done)>| {
        let (trial, done) = trials
            .iter()
            .min_by_key(|(trial, done)| (trial.failure.nth, done.stack.len(), &done.stack))?;
        let (verdict, seen, stack) =
            (done.seen.cause.verdict(), done.seen.clone(), done.stack.clone());
        Some(Finding {
            verdict,
            seen,
            stack,
            covered: line.is_covered,
            trials: trials.len(),
            replay: replay(trial, done),
        })
    };
    TriedLine {
        file: line.file.clone(),
        line: line.line,
        verdict: worst.map_or(Verdict::NotReached, |(_, done)| done.seen.cause.verdict()),
        covered: line.is_covered,
        count: line.count,
        max_bytes: line.max_bytes,
        test: worst.and_then(|(_, done)| done.test.clone()),
        leaked_bytes: trials.iter().map(|(_, done)| done.seen.leaked_bytes).max().unwrap_or(0),
        seconds: trials.iter().map(|(_, done)| done.seconds).sum::<f64>()
            / trials.len().max(1) as f64,
        trials: trials.len(),
        stacks: Share::of(stacks_tried(trials).len(), line.stacks.len()),
        replay: worst.map(|(trial, done)| replay(trial, done)).unwrap_or_default(),
        findings: faults.into_values().filter_map(finding).collect(),
    }
}

/// The starts of a stack, up to where it begins to recurse.
fn prefixes(stack: &[String]) -> impl Iterator<Item = &[String]> {
    let ends =
        (0..stack.len().min(MOST_FRAMES)).take_while(|&at| !stack[..at].contains(&stack[at]));
    ends.map(|at| &stack[..=at])
}
