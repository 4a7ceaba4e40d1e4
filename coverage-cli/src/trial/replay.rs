//! The command line that repeats one trial, and running it.

use std::ffi::OsString;
use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result};
use retry_coverage::format::injection::Plan;
use retry_coverage::format::journal::Journal;

use super::launch::{Launch, Runner};
use super::narrow;
use crate::console;
use crate::exit::Exit;
use crate::recording::Method;
use crate::words::shell;

pub struct Replays<'a> {
    /// `inject` or `damage`.
    pub verb: &'static str,
    pub method: &'a Method,
    pub command: &'a [OsString],
}

impl Replays<'_> {
    /// `test` is the one that the trial ran, and `limit` is for a trial that hung.
    pub fn of(&self, word: impl Display, test: Option<&str>, limit: Option<Duration>) -> String {
        let narrowed = test.and_then(|test| narrow::only(self.command, test));
        self.line(word, limit, narrowed.as_deref().unwrap_or(self.command))
    }

    fn line(&self, word: impl Display, limit: Option<Duration>, command: &[OsString]) -> String {
        let limit =
            limit.map(|it| format!(" --timeout {}", it.as_secs_f64().ceil())).unwrap_or_default();
        let flags = self.method.flags().chain(["--".into()]).map(OsString::from);
        let rest = shell(flags.chain(command.to_vec()));
        format!("retry-coverage {} --replay {word}{limit} {rest}", self.verb)
    }

    /// One run with no control has no verdict, so it never passes. `effect` says what the plan did in
    /// a process, if it did anything.
    pub fn run(
        &self,
        runner: &Runner<'_>,
        plan: &Plan,
        limit: Option<Duration>,
        effect: impl Fn(&Journal) -> Option<String>,
    ) -> Result<Exit> {
        let Self { verb, command: words, .. } = *self;
        let outcome = match limit {
            Some(limit) => runner.run(Launch { words, plan, limit, shows_output: true }),
            None => runner.run_in_foreground(words, plan),
        }?;
        let (journal, effect) = (outcome.journals.iter().find_map(|it| Some((it, effect(it)?)))).with_context(|| {
            format!("no request was made to fail. A replay line holds only for the build and the inputs that it was made with, at the same paths and with the same standard input; run `{verb}` again")
        })?;
        let debugger =
            ["gdb", "--args"].into_iter().chain(journal.launch.words.iter().map(String::as_str));
        console::note(format_args!(
            "{effect}, and the command ended with {}. To debug the program:\n{}",
            outcome.ending,
            self.line(plan, None, &Vec::from_iter(debugger.map(OsString::from)))
        ));
        Ok(Exit::GateFailed)
    }
}
