//! One run of the command with one site failing, and its verdict.

use std::ffi::OsString;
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
}

impl Trials<'_> {
    /// `None` if it was interrupted.
    pub fn run(&self, target: &Target, replay: String) -> Result<Option<Tried>> {
        let (narrowed, since) = (
            target.test.as_ref().and_then(|test| runner::only(self.command, test)),
            Instant::now(),
        );
        let Some((verdict, leaked_bytes)) =
            self.judge(target, narrowed.as_deref().unwrap_or(self.command))?
        else {
            return Ok(None);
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
            seconds: since.elapsed().as_secs_f64(),
        }))
    }

    fn judge(&self, target: &Target, words: &[OsString]) -> Result<Option<(Verdict, u64)>> {
        if target.routes.is_empty() {
            return Ok(Some((Verdict::NotReached, 0)));
        }
        let recording = Recording::in_folder(&std::env::temp_dir())?;
        let plan = &Plan { nth: self.nth, times: self.times, routes: target.routes.clone() };
        let ending = Launch {
            words,
            plan,
            limit: self.limit,
            shows_output: self.shows_output,
            interrupt: self.interrupt,
        }
        .run(&recording)?;
        let survey = Survey::of(&recording)?;
        let verdict = match ending {
            Ending::Interrupted => return Ok(None),
            Ending::TimedOut => Verdict::Hung,
            _ if survey.fired().next().is_none() => Verdict::NotReached,
            _ if survey.fired().any(|journal| !journal.finished) => Verdict::Aborted,
            Ending::Exited(status) if !status.success() => Verdict::Failed,
            Ending::Exited(_) => Verdict::Recovered,
        };
        let left = if verdict == Verdict::Recovered {
            survey.named(self.options, self.settings).leftovers()?
        } else {
            Leftovers::new()
        };
        let beyond = |(site, bytes): (_, &u64)| {
            bytes.saturating_sub(self.clean_leftovers.get(site).copied().unwrap_or(0))
        };
        Ok(Some((verdict, left.iter().map(beyond).sum())))
    }
}
