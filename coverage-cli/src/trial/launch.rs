//! Running the command under a time limit, and keeping what it printed and recorded.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use retry_coverage::format::injection::Plan;
use retry_coverage::format::journal::Journal;
use retry_coverage::format::{crash, variables};

use super::output::Output;
use super::{stdin, strays};
use crate::exit::Exit;
use crate::judge::Resolved;
use crate::recording::{self, Method, OpenBinaries, Recording, inherited, signals, variable};

/// How much of the end of standard error is kept.
const STDERR_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
}

impl Ending {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(formatter),
            Self::TimedOut(limit) => write!(formatter, "no end in {:.1} s", limit.as_secs_f64()),
        }
    }
}

/// Set by Ctrl-C, which does not reach the children: each has a process group of its own.
#[derive(Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// A replay with no time limit runs in the foreground, and Ctrl-C is then the command's.
    pub fn catch_unless(is_in_foreground: bool) -> Result<Self> {
        if is_in_foreground { Ok(Self::default()) } else { Self::catch() }
    }

    pub fn catch() -> Result<Self> {
        let flag = Arc::default();
        for signal in signals::interruptions() {
            signal_hook::flag::register(signal as i32, Arc::clone(&flag))?;
        }
        Ok(Self(flag))
    }

    pub fn happened(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub struct Streams {
    pub stdout: Output,
    /// Only its end.
    pub stderr: Vec<u8>,
}

pub struct Outcome {
    pub ending: Ending,
    pub streams: Streams,
    /// The command's time, without ours.
    pub took: Duration,
    pub journals: Vec<Journal>,
    /// A program that ran and was not recorded, with the fix.
    pub missed: Option<String>,
    pub binaries: Arc<OpenBinaries>,
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub words: &'a [OsString],
    pub plan: &'a Plan,
    pub limit: Duration,
    pub shows_output: bool,
}

pub struct Runner<'a> {
    pub method: &'a Method,
    pub interrupt: Interrupt,
    /// Where each run has its own folder.
    pub folder: PathBuf,
    /// For every run.
    pub variables: Vec<(OsString, OsString)>,
    runs: AtomicUsize,
}

impl<'a> Runner<'a> {
    pub fn new(method: &'a Method, interrupt: Interrupt) -> Self {
        Self {
            method,
            interrupt,
            folder: std::env::temp_dir(),
            variables: Vec::new(),
            runs: 0.into(),
        }
    }

    /// How often the command has been started.
    pub fn runs(&self) -> usize {
        self.runs.load(Ordering::Relaxed)
    }

    /// An interruption is an error. No process of the run is left either way.
    pub fn run(&self, launch: Launch<'_>) -> Result<Outcome> {
        ensure!(!self.interrupt.happened(), "interrupted");
        let (recording, mut command) = self.prepare(launch.words, launch.plan)?;
        let (stdout, stderr) = (io::pipe()?, io::pipe()?);
        command.stdin(stdin::replay()?).stdout(stdout.1).stderr(stderr.1).process_group(0);
        inherited::make_disposable(&mut command);
        let (mut child, since) = (recording::spawn(&mut command)?, Instant::now());
        drop(command);
        let mut pipes = Pipes {
            open: [Some(stdout.0), Some(stderr.0)],
            streams: Streams::default(),
            shows_output: launch.shows_output,
        };
        let ending = self.wait(&mut child, &mut pipes, launch.limit);
        let took = since.elapsed();
        // Before any kill, so that a process which was still running does not look like one that died.
        let journals = recording.folder.journals();
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        strays::kill_all(&recording.folder.csv(), Some(child.id() as i32));
        child.wait()?;
        while pipes.read(0)? && since.elapsed() < took + Duration::from_secs(1) {}
        Ok(outcome(&recording, ending?, pipes.streams, took, journals?))
    }

    /// The run that the trials are planned from. Its journals are in the first part.
    pub fn run_first(&self, words: &[OsString], plan: &Plan) -> Result<(Resolved, Outcome)> {
        let mut outcome =
            self.run(Launch { words, plan, limit: Duration::MAX, shows_output: true })?;
        if !outcome.ending.is_success() {
            let message = format!(
                "the command failed ({}) with nothing injected; make it pass first",
                outcome.ending
            );
            return Err(Exit::CommandFailed.because(message));
        }
        ensure!(
            outcome.missed.is_some() || !outcome.journals.is_empty(),
            recording::no_recorder(self.method)
        );
        let first =
            Resolved::new(std::mem::take(&mut outcome.journals), &outcome.binaries.paths(), None);
        match outcome.missed.clone().or_else(|| first.problem()) {
            Some(problem) => bail!("the control run's data is incomplete: {problem}"),
            None => Ok((first, outcome)),
        }
    }

    /// With our terminal and no time limit, so that the command can be a debugger.
    pub fn run_in_foreground(&self, words: &[OsString], plan: &Plan) -> Result<Outcome> {
        let ((recording, command), since) = (self.prepare(words, plan)?, Instant::now());
        let ending = Ending::Exited(recording.run_to_end(command)?.status);
        let journals = recording.folder.journals();
        strays::kill_all(&recording.folder.csv(), None);
        Ok(outcome(&recording, ending, Streams::default(), since.elapsed(), journals?))
    }

    fn prepare(&self, words: &[OsString], plan: &Plan) -> Result<(Recording<'a>, Command)> {
        let recording = Recording::in_folder(&self.folder, self.method)?;
        let mut command = recording.command(words);
        // A retried test would be failed again in a new process, or worse, pass.
        command.env(variable(variables::INJECT), plan.to_string()).env("NEXTEST_RETRIES", "0");
        // A panic or a leak is found by the stack of an allocation, however small.
        command.env_remove(variable(variables::MIN_SIZE));
        command.envs(self.variables.iter().cloned());
        self.runs.fetch_add(1, Ordering::Relaxed);
        Ok((recording, command))
    }

    fn wait(&self, child: &mut Child, pipes: &mut Pipes, limit: Duration) -> Result<Ending> {
        let since = Instant::now();
        let mut pause = Duration::from_micros(50);
        loop {
            ensure!(!self.interrupt.happened(), "interrupted");
            match child.try_wait()? {
                Some(status) => return Ok(Ending::Exited(status)),
                None if since.elapsed() > limit => return Ok(Ending::TimedOut(limit)),
                None if pipes.open.iter().any(Option::is_some) => _ = pipes.read(5)?,
                // It is most likely about to end.
                None => {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(5));
                }
            }
        }
    }
}

fn outcome(
    recording: &Recording<'_>,
    ending: Ending,
    streams: Streams,
    took: Duration,
    mut journals: Vec<Journal>,
) -> Outcome {
    for journal in &mut journals {
        let path = crash::path(&recording.folder.csv(), journal.process.pid);
        crash::add_to(journal, &std::fs::read(path).unwrap_or_default());
    }
    let missed = recording.folder.missed(&journals).pop_first();
    Outcome { ending, streams, took, journals, missed, binaries: Arc::clone(&recording.binaries) }
}

/// Standard output and standard error, in that order.
struct Pipes {
    open: [Option<PipeReader>; 2],
    streams: Streams,
    shows_output: bool,
}

impl Pipes {
    /// Waits this long for either pipe, and says whether one had news.
    fn read(&mut self, millis: u8) -> io::Result<bool> {
        let open = self.open.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
        let (places, mut waits): (Vec<_>, Vec<_>) =
            open.map(|(at, pipe)| (at, PollFd::new(pipe.as_fd(), PollFlags::POLLIN))).unzip();
        // A signal only cuts the wait short.
        let _ = poll(&mut waits, millis);
        let ready = places.into_iter().zip(waits).filter(|(_, wait)| wait.any() == Some(true));
        let (ready, mut buffer) = (Vec::from_iter(ready.map(|(at, _)| at)), [0; 1 << 16]);
        for &at in &ready {
            let length = self.open[at].as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))?;
            let (bytes, Streams { stdout, stderr }) = (&buffer[..length], &mut self.streams);
            match at {
                _ if length == 0 => self.open[at] = None,
                0 => stdout.add(bytes),
                _ => {
                    stderr.drain(..stderr.len().saturating_sub(STDERR_BYTES));
                    stderr.extend(bytes);
                }
            }
            if self.shows_output {
                let _ = io::stderr().write_all(bytes);
            }
        }
        Ok(!ready.is_empty())
    }
}
