//! Running the command with one line failing, and the verdict on that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use retry_coverage::format::injection::Plan;

use super::child::{Ending, Interrupt, Launch};
use super::endings::{self, Manner};
use super::runner;
use super::survey::{Leftovers, Named, Survey};
use super::targets::{Target, TargetLine};
use crate::analysis::Options;
use crate::recording::{Method, Recording};
use crate::settings::Settings;
use crate::verdicts::{Tried, TriedLine, Verdict};

/// What all trials of a campaign share.
pub struct Trials<'a> {
    pub command: &'a [OsString],
    pub nth: u64,
    pub times: u64,
    pub limit: Duration,
    pub shows_output: bool,
    pub interrupt: &'a Interrupt,
    pub method: &'a Method,
    pub clean_leftovers: Leftovers,
    /// The panics that the tests expect.
    pub clean_endings: BTreeSet<endings::Ending>,
    pub options: &'a Options,
    pub settings: &'a Settings,
    /// Of the command, so far.
    pub runs: AtomicUsize,
    /// By test: whether the command that is narrowed to it passes with nothing failing.
    pub controls: Mutex<BTreeMap<String, bool>>,
}

struct Judged {
    verdict: Verdict,
    leaked_bytes: u64,
    /// The command's time, without ours.
    took: Duration,
}

impl Trials<'_> {
    /// `None` if it was interrupted.
    pub fn run(&self, target: &Target, replay: String) -> Result<Option<Tried>> {
        let mut lines: Vec<TriedLine> = Vec::new();
        for line in &target.lines {
            let tried = self.run_line(line)?;
            if self.interrupt.happened() {
                return Ok(None);
            }
            match lines.iter_mut().find(|it| (&it.file, it.line) == (&tried.file, tried.line)) {
                Some(known) => {
                    let (count, max_bytes) = (known.count + tried.count, known.max_bytes);
                    let worse = if tried.verdict < known.verdict { tried } else { known.clone() };
                    *known = TriedLine { count, max_bytes, ..worse };
                }
                None => lines.push(tried),
            }
        }
        let Some(worst) = lines.iter().min_by_key(|line| line.verdict).cloned() else {
            return Ok(None);
        };
        Ok(Some(Tried {
            kind: target.kind.to_string(),
            function: target.function.clone(),
            file: worst.file,
            line: worst.line,
            verdict: worst.verdict,
            count: lines.iter().map(|line| line.count).sum(),
            test: worst.test,
            leaked_bytes: lines.iter().map(|line| line.leaked_bytes).max().unwrap_or(0),
            accepted: false,
            replay,
            seconds: lines.iter().map(|line| line.seconds).sum(),
            lines,
        }))
    }

    fn run_line(&self, line: &TargetLine) -> Result<TriedLine> {
        let (Judged { verdict, leaked_bytes, took }, test) = match self.judge_narrowed(line)? {
            Some(judged) => (judged, line.test.clone()),
            None => (self.judge(line, self.command)?, None),
        };
        Ok(TriedLine {
            file: line.file.clone(),
            line: line.line,
            verdict,
            covered: line.is_covered,
            count: line.count,
            max_bytes: line.max_bytes,
            test,
            leaked_bytes,
            seconds: took.as_secs_f64(),
        })
    }

    /// `None` if one test cannot decide: the name was a worker thread's, the test does not get
    /// there alone, or the narrowed command fails even with nothing injected.
    fn judge_narrowed(&self, line: &TargetLine) -> Result<Option<Judged>> {
        let narrow = |test| Some((test, runner::only(self.command, test)?));
        let Some((test, words)) = line.test.as_deref().and_then(narrow) else { return Ok(None) };
        let known = self.controls.lock().ok().and_then(|all| all.get(test).copied());
        // A replay shows one run's output, so its control comes first.
        if known == Some(false) || self.shows_output && !self.control(test, &words)? {
            return Ok(None);
        }
        let judged = self.judge(line, &words)?;
        // A run that passed in spite of a failure is its own control.
        let counts = match judged.verdict {
            Verdict::NotReached => false,
            Verdict::Recovered => true,
            _ => self.control(test, &words)?,
        };
        Ok(counts.then_some(judged))
    }

    /// Whether a narrowed command passes with nothing failing.
    fn control(&self, test: &str, words: &[OsString]) -> Result<bool> {
        if let Some(known) = self.controls.lock().ok().and_then(|all| all.get(test).copied()) {
            return Ok(known);
        }
        let plan =
            Plan { nth: 1, times: 0, call_paths: Vec::new(), scopes: None, is_uncovered: false };
        let (ending, _) = self.launch(words, &plan, false)?;
        let passes = matches!(ending, Ending::Exited(status) if status.success());
        if let Ok(mut all) = self.controls.lock() {
            all.insert(test.to_owned(), passes);
        }
        Ok(passes)
    }

    fn launch(
        &self,
        words: &[OsString],
        plan: &Plan,
        shows_output: bool,
    ) -> Result<(Ending, Recording<'_>)> {
        let recording = Recording::in_folder(&std::env::temp_dir(), self.method)?;
        let launch =
            Launch { words, plan, limit: self.limit, shows_output, interrupt: self.interrupt };
        self.runs.fetch_add(1, Ordering::Relaxed);
        Ok((launch.run(&recording)?, recording))
    }

    fn judge(&self, line: &TargetLine, words: &[OsString]) -> Result<Judged> {
        let unproven =
            Judged { verdict: Verdict::NotReached, leaked_bytes: 0, took: Duration::ZERO };
        if line.call_paths.is_empty() || self.interrupt.happened() {
            return Ok(unproven);
        }
        let plan = Plan {
            nth: self.nth,
            times: self.times,
            call_paths: line.call_paths.clone(),
            scopes: Some(line.scopes.clone()).filter(|it| !it.is_empty() || !line.is_covered),
            is_uncovered: !line.is_covered,
        };
        let since = Instant::now();
        let (ending, recording) = self.launch(words, &plan, self.shows_output)?;
        let took = since.elapsed();
        let status = match ending {
            Ending::Interrupted => return Ok(unproven),
            Ending::TimedOut => {
                return Ok(Judged { verdict: Verdict::Hung, leaked_bytes: 0, took });
            }
            Ending::Exited(status) => status,
        };
        let survey = Survey::of(&recording)?;
        let has_finished = survey.fired().map(|journal| journal.finished).min();
        let (verdict, leaked_bytes) = match has_finished {
            None => (Verdict::NotReached, 0),
            Some(false) => (Verdict::Aborted, 0),
            Some(true) if line.is_covered && !status.success() => (Verdict::Failed, 0),
            Some(true) => self.judge_survivor(
                &survey.named(self.options, self.settings),
                line,
                status.success(),
            )?,
        };
        Ok(Judged { verdict, leaked_bytes, took })
    }

    /// The verdict and the leaked bytes of a run whose processes all outlived the failure.
    fn judge_survivor(
        &self,
        run: &Named<'_>,
        line: &TargetLine,
        has_passed: bool,
    ) -> Result<(Verdict, u64)> {
        let manner = |endings: Vec<endings::Ending>| {
            let is_news = |it: &&endings::Ending| {
                !matches!(it.manner, Manner::Unwound | Manner::Fault | Manner::Quit)
                    || !self.clean_endings.contains(it)
            };
            // Only glibc tells how a process exited.
            endings.iter().filter(is_news).map(|it| it.manner).max().unwrap_or(Manner::ErrorStatus)
        };
        let beyond = |(site, bytes): (_, &u64)| {
            bytes.saturating_sub(self.clean_leftovers.get(site).copied().unwrap_or(0))
        };
        Ok(match run.endings(true)?.into_iter().map(manner).max() {
            // A test that catches a panic of the product's, or expects one, has seen no error.
            Some(Manner::Fault | Manner::Unwound) if !line.is_covered => (Verdict::Failed, 0),
            Some(Manner::Quit) => (Verdict::Failed, 0),
            _ if has_passed => (Verdict::Recovered, run.leftovers()?.iter().map(beyond).sum()),
            Some(Manner::ErrorStatus | Manner::ErrorReported) => (Verdict::Returned, 0),
            _ => (Verdict::Failed, 0),
        })
    }
}
