//! The command line that repeats one trial, and running it.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use retry_coverage::format::injection::{Failure, Plan};

use super::evidence::has_fired;
use super::plan::Trial;
use crate::console;
use crate::exit::Exit;
use crate::recording::Method;
use crate::trial::{Interrupt, Launch, Runner, narrow};
use crate::verdicts::{Cause, Done};
use crate::words::shell;

pub struct Replays<'a> {
    pub method: &'a Method,
    pub command: &'a [OsString],
}

impl Replays<'_> {
    pub fn of(&self, trial: &Trial<'_>, done: &Done, limit: Duration) -> String {
        let narrowed = done.test.as_deref().and_then(|test| narrow::only(self.command, test));
        let limit = Some(limit).filter(|_| done.seen.cause == Cause::Hung);
        self.line(&trial.failure, limit, narrowed.as_deref().unwrap_or(self.command))
    }

    fn line(&self, failure: &Failure, limit: Option<Duration>, command: &[OsString]) -> String {
        let limit =
            limit.map(|it| format!(" --timeout {}", it.as_secs_f64().ceil())).unwrap_or_default();
        let flags = self.method.flags().chain(["--".into()]).map(OsString::from);
        format!(
            "retry-coverage inject --replay {failure}{limit} {}",
            shell(flags.chain(command.to_vec()))
        )
    }
}

/// One run with no control has no verdict, so it never passes.
pub fn replay(replays: &Replays<'_>, failure: &Failure, limit: Option<Duration>) -> Result<Exit> {
    let (words, plan) = (replays.command, &Plan::Fail(failure.clone()));
    let outcome = match limit {
        Some(limit) => Runner::new(replays.method, Interrupt::catch()?).run(Launch {
            words,
            plan,
            limit,
            shows_output: true,
        }),
        None => Runner::new(replays.method, Interrupt::default()).run_in_foreground(words, plan),
    }?;
    let fired = outcome.journals.iter().find(|it| has_fired(it)).context(
        "no request was made to fail. A replay line holds only for the build and the input that it was made with; run `inject` again",
    )?;
    let debugger =
        ["gdb", "--args"].into_iter().chain(fired.launch.words.iter().map(String::as_str));
    console::note(format_args!(
        "the request failed, and the command ended with {}. To debug the program:\n{}",
        outcome.ending,
        replays.line(failure, None, &Vec::from_iter(debugger.map(OsString::from)))
    ));
    Ok(Exit::GateFailed)
}
