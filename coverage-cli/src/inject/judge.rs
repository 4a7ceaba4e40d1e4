//! The verdict on one trial, from how it differs from the control runs.

use std::cmp::Reverse;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use nix::sys::signal::Signal;
use retry_coverage::Kind;

use super::endings::{Ending, Manner};
use super::evidence::{Evidence, Process};
use crate::trial;
use crate::trial::output::Stable;
use crate::verdicts::{Cause, Leak, Seen};
use crate::words::size;

/// How many of a trial's leaking stacks are kept.
const MOST_LEAKS: usize = 3;

/// A program, and one of its stacks in [`Process::kept`].
type Keeper = (String, (Kind, Vec<String>));

/// What the command does with nothing failing.
pub struct Controls {
    pub output: Stable,
    /// What each stack keeps. `u64::MAX` if that depends on timing.
    kept: Option<HashMap<Keeper, u64>>,
    kept_elsewhere: u64,
    /// The panics that the tests expect, and the places that call `exit`.
    endings: HashSet<Arc<Ending>>,
    /// The programs that a test kills, or that abort on purpose.
    killed: HashSet<String>,
}

impl Controls {
    pub fn new(first: &Evidence, is_ordered: bool) -> Self {
        let output = Stable::new(first.streams.stdout.clone(), is_ordered);
        let (kept, endings, killed) = Default::default();
        let mut controls = Self { output, kept, kept_elsewhere: 0, endings, killed };
        controls.add(first);
        controls
    }

    pub fn add(&mut self, control: &Evidence) {
        self.output.add(&control.streams.stdout);
        let mut kept = HashMap::<Keeper, u64>::default();
        for process in &control.processes {
            for (stack, &bytes) in &process.kept {
                let most = kept.entry((process.program.clone(), stack.clone())).or_default();
                *most = bytes.max(*most);
            }
            self.kept_elsewhere = self.kept_elsewhere.max(process.kept_elsewhere);
            let exit = process.exit.iter().map(|(_, at)| at);
            self.endings.extend(process.endings.iter().chain(exit).cloned());
            self.killed.extend(process.has_died.then(|| process.program.clone()));
        }
        let known = self.kept.get_or_insert_with(|| kept.clone());
        for (keeper, bytes) in known.iter_mut() {
            *bytes = kept.remove(keeper).filter(|new| new == bytes).unwrap_or(u64::MAX);
        }
        known.extend(kept.into_keys().map(|keeper| (keeper, u64::MAX)));
    }

    /// The status and the place, if a process called `exit` where no control run does.
    fn early_exit<'a>(&self, process: &'a Process) -> Option<&'a (u8, Arc<Ending>)> {
        process.exit.as_ref().filter(|(_, at)| !at.frames.is_empty() && !self.endings.contains(at))
    }

    /// The bytes that a process kept beyond any control run, and their stacks.
    fn leaks(&self, process: &Process) -> (u64, Vec<Leak>) {
        let mut leaks = Vec::from_iter(process.kept.iter().map(|(stack, bytes)| {
            let keeper = (process.program.clone(), stack.clone());
            let usual = self.kept.as_ref().and_then(|kept| kept.get(&keeper)).copied();
            Leak { bytes: bytes.saturating_sub(usual.unwrap_or(0)), stack: stack.1.clone() }
        }));
        let all = leaks.iter().map(|leak| leak.bytes).sum();
        leaks.retain(|leak| leak.bytes > 0);
        leaks.sort_by(|a, b| (Reverse(a.bytes), &a.stack).cmp(&(Reverse(b.bytes), &b.stack)));
        leaks.truncate(MOST_LEAKS);
        (all, leaks)
    }
}

/// One trial, and what it is judged by.
pub struct Case<'a> {
    pub trial: &'a Evidence,
    pub controls: &'a Controls,
    /// The stack of the request that was failed, from the site outward.
    pub refused: &'a [String],
    pub is_covered: bool,
    pub error_exits: &'a [u8],
    pub has_rust_main: bool,
}

fn at(cause: Cause, what: impl Into<String>, ending: &Ending) -> Seen {
    Seen { ended_at: ending.frames.clone(), ..Seen::new(cause, what) }
}

impl Case<'_> {
    pub fn judge(&self) -> Seen {
        let Evidence { ending, processes, loss, .. } = self.trial;
        let status = match *ending {
            _ if processes.is_empty() => return Seen::new(Cause::NotReached, ""),
            trial::Ending::TimedOut(_) => {
                return Seen::new(Cause::Hung, format!("The command came to {ending}."));
            }
            trial::Ending::Exited(status) => status,
        };
        if let Some(death) = processes.iter().find_map(|it| self.death(it, status)) {
            return death;
        }
        let mut seen = if status.success() { self.success() } else { self.failure(status) };
        // The callers of `exit` still hold their blocks, so nothing tells which of those are lost.
        let ended =
            processes.iter().filter(|it| it.has_finished && self.controls.early_exit(it).is_none());
        let leaks = Vec::from_iter(ended.map(|it| self.controls.leaks(it)));
        seen.is_unchecked_for_leaks = leaks.len() < processes.len()
            || processes.iter().any(|it| it.kept_elsewhere > self.controls.kept_elsewhere);
        (seen.leaked_bytes, seen.leaks) =
            leaks.into_iter().max_by_key(|(bytes, _)| *bytes).unwrap_or_default();
        if seen.leaked_bytes > 0 {
            let kept = size(seen.leaked_bytes);
            seen.what = format!("{} It kept {kept} that the control runs free.", seen.what);
            seen.cause = seen.cause.min(Cause::Leaked);
        }
        match loss {
            Some(loss) if seen.cause.verdict().is_good() => {
                Seen::new(Cause::Unclear, format!("The trial's data is incomplete: {loss}."))
            }
            _ => seen,
        }
    }

    fn death(&self, process: &Process, status: ExitStatus) -> Option<Seen> {
        let is_usual = self.controls.killed.contains(&process.program);
        let signal = status.signal().and_then(|it| Signal::try_from(it).ok());
        match &process.crash {
            Some((Signal::SIGABRT, _)) | None if is_usual && signal.is_none() => None,
            // A test framework may catch the signal, and then exit.
            Some((signal, place)) if process.has_died || !status.success() => {
                let (cause, whose) = match place.is_in_test {
                    true => (Cause::DiedInTest, " in test code"),
                    false => (Cause::Died, ""),
                };
                Some(at(cause, format!("The process died of {signal}{whose}."), place))
            }
            _ => process.has_died.then(|| {
                let how = signal.map_or(
                    "was killed, overflowed its stack, or ended by a raw system call".into(),
                    |it| format!("died of {it}"),
                );
                Seen::new(Cause::Died, format!("The process {how}, so no stack was recorded."))
            }),
        }
    }

    /// The panics and failed assertions that no control run has.
    fn news(&self, manner: Manner) -> impl Iterator<Item = &Arc<Ending>> {
        let all = self.trial.processes.iter().flat_map(|it| &it.endings);
        all.filter(move |it| it.manner == manner && !self.controls.endings.contains(*it))
    }

    /// A test that catches a panic of the product's, or expects one, has seen no error.
    fn panic(&self) -> Option<Seen> {
        let unwound = || {
            self.news(Manner::Unwound).find(|_| self.news(Manner::ErrorReached).next().is_none())
        };
        let panic = self.news(Manner::Panicked).next().or_else(unwound)?;
        Some(at(Cause::WrongResult, "The product panicked.", panic))
    }

    fn success(&self) -> Seen {
        let mut exits = self.trial.processes.iter().filter_map(|it| self.controls.early_exit(it));
        let quit = exits.find(|(status, at)| *status == 0 && !at.is_outermost);
        let quit = quit.map(|(_, place)| {
            at(Cause::WrongResult, "The product exited early, and claimed success.", place)
        });
        let output = || {
            let difference = self.controls.output.difference(&self.trial.streams.stdout)?;
            Some(Seen::new(
                Cause::WrongResult,
                format!("The command claimed success, and printed {difference}."),
            ))
        };
        (quit.or_else(|| self.panic().filter(|_| !self.is_covered)).or_else(output))
            .unwrap_or_else(|| Seen::new(Cause::Recovered, "The command recovered."))
    }

    fn failure(&self, status: ExitStatus) -> Seen {
        let stderr = String::from_utf8_lossy(&self.trial.streams.stderr);
        let panics = self.news(Manner::ErrorReached).chain(self.news(Manner::Complained));
        let mut over_result = panics.filter(|it| it.is_over_result(self.refused) == Some(true));
        let assertion = self.news(Manner::Asserted).next().or_else(|| over_result.next());
        let assertion = assertion.map(|place| at(Cause::Assertion, "An assertion failed.", place));
        let exits =
            || self.trial.processes.iter().filter_map(|it| it.exit.as_ref()).filter(|it| it.0 != 0);
        // A runner such as CTest has a status of its own.
        let code = exits().next().map(|it| it.0).or(status.code().map(|it| it as u8)).unwrap_or(0);
        let is_named =
            self.error_exits.iter().any(|&it| it == code || status.code() == Some(it.into()));
        // This is how std reports the error that `main` returns.
        let is_from_main = self.has_rust_main
            && exits().any(|(status, at)| *status == 1 && at.frames.is_empty())
            && stderr.lines().any(|line| line.starts_with("Error: "));
        let failed = format!("The program failed with status {code}{}.", last_words(&stderr));
        // Beside other processes, it may be a server that has answered with the error.
        let claims_success = !self.trial.has_others
            && self.trial.processes.iter().all(|it| matches!(it.exit, Some((0, _))));
        let complaint = self.news(Manner::Complained).next();
        let has_reached = is_from_main || self.news(Manner::ErrorReached).next().is_some();
        match (assertion, self.panic()) {
            (assertion, panic) if self.is_covered => Seen {
                cause: Cause::WrongResult,
                ..panic.or(assertion).unwrap_or_else(|| Seen::new(Cause::WrongResult, failed))
            },
            (None, None) if claims_success => Seen::new(
                Cause::WrongResult,
                format!(
                    "The program claimed success, and the command around it failed ({status})."
                ),
            ),
            (None, _) if is_named => Seen::new(Cause::Returned, "The command reported the error."),
            (_, Some(seen)) | (Some(seen), None) => seen,
            _ => match complaint {
                Some(place) => at(
                    Cause::Unclear,
                    "That panic may be about the error, or about a wrong result. Have the test unwrap an error there, or return it.",
                    place,
                ),
                None if has_reached => {
                    Seen::new(Cause::Returned, "The error reached the test or `main`.")
                }
                None => Seen::new(
                    Cause::Unclear,
                    format!(
                        "{failed} If that status is how it reports a failed allocation, pass `--error-exit {code}`."
                    ),
                ),
            },
        }
    }
}

fn last_words(stderr: &str) -> String {
    let line = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
    line.map(|line| format!(", after printing `{}`", &line[..line.floor_char_boundary(120)]))
        .unwrap_or_default()
}
