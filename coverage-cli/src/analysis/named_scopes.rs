//! `--scope`: an engine's own retry functions, which cover every stack that passes through them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use foldhash::HashSet;
use globset::{Glob, GlobMatcher};
use retry_coverage::format::frame::{Frame, split_outside_brackets};
use retry_coverage::format::row::OnFailure;
use retry_coverage::format::runtimes::starts_job;

use super::identity::{self, unqualified};
use crate::console;
use crate::exit::Exit;
use crate::model::{FrameId, Run, Stack};
use crate::words::few;

struct Pattern<'a> {
    text: &'a str,
    glob: GlobMatcher,
    matched: BTreeSet<String>,
    /// Functions that only contain the text, for the error that says nothing matched.
    similar: BTreeSet<String>,
}

pub struct NamedScopes<'a>(Vec<Pattern<'a>>);

impl<'a> NamedScopes<'a> {
    pub fn new(globs: &'a [String]) -> Result<Self> {
        let pattern = |text: &'a String| {
            let bad = |error: globset::Error| {
                Exit::Usage.because(format!("--scope {text:?} is not a glob: {}", error.kind()))
            };
            let glob = Glob::new(text.trim()).map_err(bad)?.compile_matcher();
            Ok(Pattern { text, glob, matched: BTreeSet::new(), similar: BTreeSet::new() })
        };
        globs.iter().map(pattern).collect::<Result<_>>().map(Self)
    }

    pub fn find(&mut self, run: &Run) -> Found {
        let frames = run.parsed_frames();
        let names = identity::of_frames(&frames, run);
        let is_pin = |id: &FrameId| names[id.index()].ends_with("Box::pin");
        let called = run.stacks().filter(|stack| !stack.frames.first().is_some_and(is_pin));
        let mut is_called = vec![false; frames.len()];
        called.flat_map(|stack| &stack.frames).for_each(|id| is_called[id.index()] = true);
        let plain = (frames.iter().zip(&names).zip(is_called))
            .filter(|((frame, _), is_called)| *is_called && closures(frame.function) == 0);
        let ordinary = HashSet::from_iter(plain.map(|((_, name), _)| name));
        let is_scope = |(frame, name): (&Frame<'_>, &String)| {
            // A closure may run on another thread, or long after its function has returned. But the
            // body of an async function is named like one, and the function itself is in no stack,
            // unless it boxes that body.
            let is_body = || frame.function.contains("closure") && !ordinary.contains(name);
            let names = [frame.function, name, &unqualified(name)].map(str::to_owned);
            (closures(frame.function) == 0 || closures(frame.function) == 1 && is_body())
                && self.0.iter_mut().fold(false, |found, pattern| pattern.matches(&names) | found)
        };
        Found {
            is_scope: frames.iter().zip(&names).map(is_scope).collect(),
            starts_job: frames.iter().map(|frame| starts_job(frame.function)).collect(),
        }
    }

    /// Turns the uncovered stacks below the functions into what a scope of ours would have left.
    pub fn cover(&mut self, run: &mut Run) {
        let found = self.find(run);
        let mut totals = BTreeMap::<_, Stack>::new();
        let is_covered = |stack: &mut Stack| {
            stack.scope = found.openers(&stack.frames);
            !stack.scope.is_empty()
        };
        for stack in run.uncovered.extract_if(.., is_covered) {
            let (frames, scope, on_failure) =
                (stack.scope[..1].into(), [].into(), OnFailure::Unknown);
            (totals.entry((stack.kind, stack.scope[0], stack.label.clone())))
                .and_modify(|known| known.packed.change(|numbers| numbers.add(stack.numbers())))
                .or_insert_with(|| Stack {
                    frames,
                    scope,
                    on_failure,
                    is_blame_unknown: false,
                    ..stack.clone()
                });
            run.in_scope.push(Stack { is_in_named_scope: true, ..stack });
        }
        for request in
            run.last_refusals.iter_mut().map(|it| &mut it.request).filter(|it| it.scope.is_empty())
        {
            request.scope = found.openers(&request.frames);
        }
        run.covered.extend(totals.into_values());
    }

    /// Says what each glob matched. One that matched nothing would leave its scope uncovered, unless
    /// a run ended before it got there.
    pub fn tell(self, is_complete: bool) -> Result<()> {
        for Pattern { text, matched, similar, .. } in self.0 {
            if matched.is_empty() {
                let hint = match similar.is_empty() {
                    true => "it takes a function's whole name, and sees one that was inlined only with debug info".into(),
                    false => format!("it takes a function's whole name, such as {}", few(similar.iter().map(String::as_str))),
                };
                let message = format!("--scope {text:?} matches no function in any stack; {hint}");
                if is_complete {
                    return Err(Exit::Usage.because(message));
                }
                console::warn(message);
                continue;
            }
            let functions = Vec::from_iter(matched).join("\n");
            console::note(format_args!("--scope {text:?} matches:\n{functions}"));
        }
        Ok(())
    }
}

impl Pattern<'_> {
    /// `names` are a frame's own, its canonical one, and that without a trait's brackets.
    fn matches(&mut self, names @ [_, canonical, _]: &[String; 3]) -> bool {
        let is_match = names.iter().any(|name| self.glob.is_match(name));
        let last_word = self.text.rsplit([':', '.']).next().unwrap_or_default().trim_matches('*');
        if is_match {
            self.matched.insert(canonical.clone());
        } else if canonical.contains(last_word) {
            self.similar.insert(canonical.clone());
        }
        is_match
    }
}

/// How many closures or lambdas a frame lies in, within its function.
fn closures(mut function: &str) -> usize {
    let mut count = usize::from(function.contains("$anonfun$") || function.contains("lambda$"));
    while let Some((_, rest)) = split_outside_brackets(function, "::") {
        count += usize::from(rest.starts_with('{'));
        function = rest;
    }
    count
}

/// Each list is by `FrameId`.
pub struct Found {
    /// Whether the frame is in one of the functions.
    pub is_scope: Vec<bool>,
    starts_job: Vec<bool>,
}

impl Found {
    /// The innermost scope of a stack, and the one around it. As with ours, a scope is known by the
    /// function that opened it, which here is the caller of the retry function.
    pub fn openers(&self, stack: &[FrameId]) -> Box<[FrameId]> {
        let is_scope = |at: usize| stack.get(at).is_some_and(|id| self.is_scope[id.index()]);
        let same_job = (0..stack.len()).take_while(|&at| !self.starts_job[stack[at].index()]);
        let ends = same_job.filter(|&at| is_scope(at) && !is_scope(at + 1));
        ends.map(|at| stack[(at + 1).min(stack.len() - 1)]).take(2).collect()
    }
}
