//! One run of the command with one site failing, and its verdict.

use std::ffi::OsString;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use retry_coverage::data::injection::Plan;

use super::child::{Ending, Interrupt, Launch};
use super::runner;
use super::survey::{Leftovers, Survey, Target};
use super::verdicts::{Tried, Verdict};
use crate::analysis::Options;
use crate::recording::Recording;
use crate::settings::Settings;

/// What all trials of a campaign share.
pub struct Trials<'a> {
    pub command: &'a [OsString],
    pub nth: u64,
    pub times: u64,
    pub limit: Duration,
    pub shows_output: bool,
    pub interrupt: &'a Interrupt,
    pub clean_leftovers: Leftovers,
    pub options: &'a Options,
    pub settings: &'a Settings,
    /// Of the command, so far.
    pub runs: AtomicUsize,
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
        let mut narrowed = target.test.as_ref().and_then(|test| runner::only(self.command, test));
        let Judged { verdict, leaked_bytes, took } = loop {
            match self.judge(target, narrowed.as_deref().unwrap_or(self.command))? {
                None => return Ok(None),
                // The name was a worker thread's, or the test does not get there alone.
                Some(Judged { verdict: Verdict::NotReached, .. }) if narrowed.is_some() => {
                    narrowed = None;
                }
                Some(judged) => break judged,
            }
        };
        Ok(Some(Tried {
            kind: target.site.kind.to_string(),
            function: target.site.function.clone(),
            file: target.site.file.clone(),
            line: target.line,
            verdict,
            count: target.count,
            test: narrowed.and(target.test.clone()),
            leaked_bytes,
            accepted: false,
            replay,
            seconds: took.as_secs_f64(),
        }))
    }

    fn judge(&self, target: &Target, words: &[OsString]) -> Result<Option<Judged>> {
        if target.routes.is_empty() {
            return Ok(Some(Judged {
                verdict: Verdict::NotReached,
                leaked_bytes: 0,
                took: Duration::ZERO,
            }));
        }
        let recording = Recording::in_folder(&std::env::temp_dir())?;
        let plan = &Plan { nth: self.nth, times: self.times, routes: target.routes.clone() };
        let since = Instant::now();
        let ending = Launch {
            words,
            plan,
            limit: self.limit,
            shows_output: self.shows_output,
            interrupt: self.interrupt,
        }
        .run(&recording)?;
        let took = since.elapsed();
        self.runs.fetch_add(1, Ordering::Relaxed);
        let status = match ending {
            Ending::Interrupted => return Ok(None),
            Ending::TimedOut => {
                return Ok(Some(Judged { verdict: Verdict::Hung, leaked_bytes: 0, took }));
            }
            Ending::Exited(status) => status,
        };
        let survey = Survey::of(&recording)?;
        let verdict = match survey.fired().map(|journal| journal.finished).min() {
            None => Verdict::NotReached,
            Some(false) => Verdict::Aborted,
            Some(true) if status.success() => Verdict::Recovered,
            Some(true) => Verdict::Failed,
        };
        let left = if verdict == Verdict::Recovered {
            survey.named(self.options, self.settings).leftovers()?
        } else {
            Leftovers::new()
        };
        let beyond = |(site, bytes): (_, &u64)| {
            bytes.saturating_sub(self.clean_leftovers.get(site).copied().unwrap_or(0))
        };
        Ok(Some(Judged { verdict, leaked_bytes: left.iter().map(beyond).sum(), took }))
    }
}
