//! The order of the trials: every line, then each caller of one, then each stack, then later requests.
//!
//! A wrapper of `malloc` is one line, so the stacks that part from the others nearest to the line come first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use retry_coverage::format::injection::{CallPath, Failure};

use super::survey::{Line, Stack};

/// Enough to reach a line, and short enough for an environment variable.
const MOST_PATHS: usize = 2000;

#[derive(Clone)]
pub struct Trial<'a> {
    /// The place of its line among those that were planned for.
    pub place: usize,
    pub line: &'a Line,
    pub stack: &'a Stack,
    pub failure: Failure,
    pub is_first_of_line: bool,
}

/// With `nth`, only that request of each line is failed.
pub fn trials<'a>(
    lines: &[&'a Line],
    nth: Option<u64>,
    times: u64,
) -> impl Iterator<Item = Trial<'a>> + use<'a> {
    let mut ranked = Vec::new();
    for (place, &line) in lines.iter().enumerate() {
        let mut taken = HashMap::<usize, usize>::default();
        for (level, stack) in levels(line).filter(|(level, _)| nth.is_none() || *level == 0) {
            let call_paths =
                nth.map_or_else(|| vec![stack.paths.first], |_| paths_like(stack, line));
            let failure = Failure {
                nth: nth.unwrap_or(1),
                times,
                is_in_scope: stack.is_in_scope,
                call_paths,
            };
            let turn = taken.entry(level).or_default();
            *turn += 1;
            let trial = Trial { place, line, stack, failure, is_first_of_line: level == 0 };
            ranked.push(((level, *turn, Reverse(line.max_bytes)), trial));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let firsts = Vec::from_iter(ranked.into_iter().map(|(_, trial)| trial));
    let repeated = firsts.iter().filter(|it| nth.is_none() && it.stack.count > 1);
    // The last request of a stack differs the most from its first.
    let mut waiting = VecDeque::from_iter(repeated.map(|it| (it.clone(), it.stack.count)));
    firsts.into_iter().chain(std::iter::from_fn(move || {
        let (trial, nth) = waiting.pop_front()?;
        let next = if nth == trial.stack.count { 2 } else { nth + 1 };
        waiting.extend((next < trial.stack.count).then(|| (trial.clone(), next)));
        let failure = Failure { nth, call_paths: vec![trial.stack.paths.whole], ..trial.failure };
        Some(Trial { failure, is_first_of_line: false, ..trial })
    }))
}

/// Each stack, with how far it goes along the ones before it: 0 for the line's first, 1 for a new
/// caller, 2 for a new way from the line to the allocator, and more for each further frame.
fn levels(line: &Line) -> impl Iterator<Item = (usize, &Stack)> {
    let mut stacks = Vec::from_iter(&line.stacks);
    // The first may be the only one, so it is one that cannot fail safely, and that one test reaches.
    stacks.sort_by_key(|it| (Reverse(it.on_failure), it.test.is_none()));
    let mut seen = HashSet::default();
    stacks.into_iter().map(move |stack| {
        let (inside, outward) = stack.frames.split_at(stack.depth);
        let (site, caller) = (&outward[..1], &outward[1..outward.len().min(2)]);
        let steps = [site, caller, inside].into_iter().chain(outward.chunks(1).skip(2));
        let (mut hash, mut level) = (0, usize::MAX);
        for (depth, step) in steps.enumerate() {
            // Copies of a generic function differ in their names, and are the same line.
            hash = if depth == 0 { 0 } else { FixedState::default().hash_one((hash, step)) };
            level = if seen.insert(hash) { level.min(depth) } else { level };
        }
        (level, stack)
    })
}

/// The paths to all of a line's requests that fail as those of `stack` do.
fn paths_like(stack: &Stack, line: &Line) -> Vec<CallPath> {
    let like = line
        .stacks
        .iter()
        .filter(|it| (it.on_failure, it.is_in_scope) == (stack.on_failure, stack.is_in_scope));
    BTreeSet::from_iter(like.map(|it| it.paths.line)).into_iter().take(MOST_PATHS).collect()
}

#[cfg(test)]
mod tests {
    use retry_coverage::format::row::OnFailure;

    use super::*;
    use crate::model::FrameId;

    /// Each letter is a frame, from the site outward.
    fn line(stacks: &[(&str, u64)]) -> Line {
        let stack = |&(text, count): &(&str, u64)| Stack {
            frames: text.bytes().map(|byte| FrameId(byte.into())).collect(),
            count,
            on_failure: if text.ends_with('!') { OnFailure::Aborts } else { OnFailure::Unknown },
            depth: 0,
            paths: Default::default(),
            is_in_scope: false,
            test: None,
        };
        Line { stacks: stacks.iter().map(stack).collect(), ..Line::default() }
    }

    fn order(lines: &[&Line], nth: Option<u64>) -> String {
        let name = |it: Trial<'_>| {
            format!(
                "{}{}",
                String::from_iter(it.stack.frames.iter().map(|id| id.0 as u8 as char)),
                it.failure.nth
            )
        };
        Vec::from_iter(trials(lines, nth, 1).map(name)).join(" ")
    }

    #[test]
    fn lines_come_first_then_callers_then_stacks_then_later_requests() {
        let wrapper = line(&[("wabm", 4), ("wabn", 1), ("wacm", 1), ("wdm", 1), ("wem", 2)]);
        let plain = line(&[("pm", 1), ("pn", 1)]);
        assert_eq!(
            order(&[&wrapper, &plain], None),
            "wabm1 pm1 wdm1 pn1 wem1 wacm1 wabn1 wabm4 wem2 wabm2 wabm3"
        );
        assert_eq!(order(&[&wrapper, &plain], Some(3)), "wabm3 pm3");
    }

    #[test]
    fn a_stack_that_cannot_fail_safely_stands_for_its_line() {
        assert_eq!(order(&[&line(&[("wa", 1), ("wb!", 1)])], None), "wb!1 wa1");
    }
}
