//! Running the trials within a budget, each beside its control runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;
use retry_coverage::format::injection::Plan;

use super::evidence::{Evidence, Reader};
use super::judge::{Case, Controls};
use super::plan::Trial;
use super::survey::Survey;
use crate::exit::Exit;
use crate::judge::Resolved;
use crate::trial::{Budget, Ending, Launch, Outcome, Runner, narrow};
use crate::verdicts::{Cause, Done, Seen};

/// A finding that comes only sometimes, as after a buffer was overrun, stands if it comes
/// `ENOUGH_REPEATS` more times in `MOST_REPEATS` tries.
const ENOUGH_REPEATS: usize = 3;
const MOST_REPEATS: usize = 12;

pub struct Setup<'a> {
    pub runner: &'a Runner<'a>,
    pub command: &'a [OsString],
    pub limit: Duration,
    pub shows_output: bool,
    pub error_exits: &'a [u8],
    pub jobs: usize,
    pub runs: Option<NonZeroUsize>,
}

/// The command, whole or narrowed to one test, with its control runs.
#[derive(Default)]
struct Variant {
    controls: Option<Controls>,
    passes: usize,
    /// How a control run failed, if one has.
    failure: Option<Ending>,
}

pub struct Trials<'a> {
    setup: Setup<'a>,
    survey: &'a Survey,
    reader: Reader<'a>,
    /// By the test that the command is narrowed to.
    variants: Mutex<BTreeMap<Option<String>, Arc<Mutex<Variant>>>>,
    /// The faults that have happened again: the line, the cause, and where it ended.
    confirmed: Mutex<HashSet<(usize, Cause, Option<String>)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A crash at the very call that failed needs none.
fn needs_repeats(seen: &Seen, refused: &[String]) -> bool {
    let is_certain =
        seen.cause == Cause::Died && seen.ended_at.first().is_some_and(|it| refused.contains(it));
    seen.cause.verdict().is_bad() && !is_certain
}

fn doubted(seen: Seen, why: &str) -> Seen {
    let what = format!("{} But {why}. Make the command repeatable.", seen.what);
    Seen { cause: Cause::Unclear, what, ..seen }
}

impl<'a> Trials<'a> {
    /// `first` has the journals of the first control run, and `outcome` the rest of it.
    pub fn new(
        setup: Setup<'a>,
        survey: &'a Survey,
        first: Resolved,
        outcome: Outcome,
    ) -> Result<Self> {
        let (reader, evidence) = Reader::new(&first, outcome, &survey.own_stacks)?;
        let trials =
            Self { setup, survey, reader, variants: Mutex::default(), confirmed: Mutex::default() };
        trials.add_control(&mut lock(&trials.variant(None)), &evidence);
        Ok(trials)
    }

    /// Whether all control runs of each command printed the same words.
    pub fn is_output_stable(&self) -> bool {
        lock(&self.variants)
            .values()
            .all(|it| lock(it).controls.iter().all(|it| it.output.is_whole()))
    }

    /// Gives each result to `report` as it comes. An interruption only ends it early.
    pub fn run_all<'t>(
        &self,
        plan: impl Iterator<Item = Trial<'t>> + Send,
        mut report: impl FnMut(Trial<'t>, Done) -> Result<()>,
    ) -> Result<()> {
        let budget = Budget::from_now(self.setup.runs);
        let has_time = move |it: &Trial<'_>| it.is_first_of_line || budget.has_time();
        let queue = Mutex::new(plan.take(budget.most_trials()).take_while(has_time));
        let (results, received) = mpsc::channel();
        std::thread::scope(|threads| {
            for results in vec![results; self.setup.jobs] {
                let mut trials = std::iter::from_fn(|| lock(&queue).next());
                threads.spawn(move || {
                    trials.try_for_each(|trial| {
                        let done = self.run(&trial);
                        let goes_on = done.is_ok();
                        results.send((trial, done)).ok().filter(|()| goes_on)
                    })
                });
            }
            received.into_iter().try_for_each(|(trial, done)| match done {
                Err(_) if self.setup.runner.interrupt.happened() => Ok(()),
                done => report(trial, done?),
            })
        })
    }

    /// One test decides, unless its name was a worker thread's, it does not get there alone, or the
    /// narrowed command fails with nothing injected.
    fn run(&self, trial: &Trial<'_>) -> Result<Done> {
        let narrowed = trial
            .stack
            .test
            .as_deref()
            .and_then(|test| Some((test, narrow::only(self.setup.command, test)?)));
        if let Some((test, words)) = narrowed
            && let Ok(done) = self.run_as(trial, Some(test), &words)?
            && done.seen.cause != Cause::NotReached
        {
            return Ok(done);
        }
        self.run_as(trial, None, self.setup.command)?.map_err(|ending| {
            Exit::CommandFailed.because(format!(
                "the command passed once, and then failed with nothing injected ({ending}); make it pass every time"
            ))
        })
    }

    /// The inner error says how a control run failed before any trial was made.
    fn run_as(
        &self,
        trial: &Trial<'_>,
        test: Option<&str>,
        words: &[OsString],
    ) -> Result<Result<Done, Ending>> {
        let variant = self.variant(test);
        {
            let mut variant = lock(&variant);
            while variant.passes < 2 {
                match variant.failure {
                    Some(ending) => return Ok(Err(ending)),
                    None => self.add_control(&mut variant, &self.launch(words, None, false)?),
                }
            }
        }
        let first = self.launch(words, Some(trial), self.setup.shows_output)?;
        let other_stack = first.processes.iter().find_map(|it| it.other_stack.as_deref());
        let stack = other_stack.map_or_else(|| self.survey.frames_of(trial.stack), <[_]>::to_vec);
        let seen = self.settle(trial, words, &variant, &first, &stack)?;
        let (is_planned_stack, seconds) = (other_stack.is_none(), first.took.as_secs_f64());
        Ok(Ok(Done { seen, stack, is_planned_stack, test: test.map(str::to_owned), seconds }))
    }

    /// A flaky command is not the line's fault, so a finding stands only if it happens again while the
    /// control runs between still pass. Those also show more of what varies by itself.
    fn settle(
        &self,
        trial: &Trial<'_>,
        words: &[OsString],
        variant: &Mutex<Variant>,
        first: &Evidence,
        refused: &[String],
    ) -> Result<Seen> {
        let (is_covered, error_exits) = (trial.line.is_covered, self.setup.error_exits);
        let judge = |trial: &Evidence| {
            let (variant, has_rust_main) = (lock(variant), self.reader.has_rust_main);
            let case = |controls| Case {
                trial,
                controls,
                refused,
                is_covered,
                error_exits,
                has_rust_main,
            };
            variant
                .controls
                .as_ref()
                .map_or(Seen::new(Cause::NotReached, ""), |it| case(it).judge())
        };
        let fault = |seen: &Seen| (trial.place, seen.cause, seen.ended_at.first().cloned());
        let seen = judge(first);
        let is_known = lock(&self.confirmed).contains(&fault(&seen));
        // These two may only be something that varies by itself, and has not done so yet.
        let is_from_comparison = matches!(seen.cause, Cause::WrongResult | Cause::Leaked);
        if !needs_repeats(&seen, refused) || is_known && !is_from_comparison {
            return Ok(seen);
        }
        let in_a_row = if seen.cause == Cause::Hung || is_known { 1 } else { 2 };
        let mut repeats = Vec::new();
        loop {
            let control = self.launch(words, None, false)?;
            self.add_control(&mut lock(variant), &control);
            let seen = judge(first);
            if !seen.cause.verdict().is_bad() || lock(variant).failure.is_some() {
                return Ok(seen);
            }
            repeats.push(self.launch(words, Some(trial), false)?);
            let again =
                Vec::from_iter(repeats.iter().map(judge).filter(|it| it.cause.verdict().is_bad()));
            if again.len() >= if again.len() == repeats.len() { in_a_row } else { ENOUGH_REPEATS } {
                let worst = again
                    .into_iter()
                    .fold(seen, |worst, it| if it.cause < worst.cause { it } else { worst });
                lock(&self.confirmed).insert(fault(&worst));
                return Ok(worst);
            }
            if again.len() + MOST_REPEATS - repeats.len() < ENOUGH_REPEATS {
                let (again, tries) = (again.len(), repeats.len());
                return Ok(doubted(
                    seen,
                    &format!("that happened again in only {again} of {tries} tries"),
                ));
            }
        }
    }

    /// Call it on every result at the end. Once a control run has failed, no repeat proves anything.
    pub fn doubt_if_flaky(&self, done: &mut Done) {
        let failure = lock(&self.variant(done.test.as_deref())).failure;
        if let Some(ending) = failure.filter(|_| needs_repeats(&done.seen, &done.stack)) {
            done.seen = doubted(
                done.seen.clone(),
                &format!("the command also fails with nothing injected ({ending})"),
            );
        }
    }

    fn variant(&self, test: Option<&str>) -> Arc<Mutex<Variant>> {
        Arc::clone(lock(&self.variants).entry(test.map(str::to_owned)).or_default())
    }

    fn add_control(&self, variant: &mut Variant, control: &Evidence) {
        match &mut variant.controls {
            _ if !control.ending.is_success() => return variant.failure = Some(control.ending),
            Some(controls) => controls.add(control),
            // Rust's tests report in the order in which they end, which a retry changes.
            none => *none = Some(Controls::new(control, !self.reader.has_harness)),
        }
        variant.passes += 1;
    }

    fn launch(
        &self,
        words: &[OsString],
        trial: Option<&Trial<'_>>,
        shows_output: bool,
    ) -> Result<Evidence> {
        let plan = &trial.map_or(Plan::Control, |it| Plan::Fail(it.failure.clone()));
        let outcome =
            self.setup.runner.run(Launch { words, plan, limit: self.setup.limit, shows_output })?;
        self.reader.read(outcome, trial.map(|it| it.stack.paths.whole))
    }
}
