//! Running a command with recording on, in a folder of its own.

mod flags;
mod library;
mod open_binaries;
mod preload;
mod questions;
pub mod test_binaries;
mod variable;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use retry_coverage::format::journal::Journal;
use retry_coverage::format::programs::without_hash;
use retry_coverage::format::row::{Row, Status};
use retry_coverage::format::{children, journal, variables};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

use crate::exit::Exit;
use crate::judge::{self, Resolved};
use crate::load;
use crate::table::{Collector, Found, NOT_LINKED, Table, read_csv};
pub use flags::{Flags, Method};
pub use open_binaries::OpenBinaries;
use questions::Questions;
pub use variable::variable;

const CSV: &str = "out.csv";
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a run left no data.
pub fn no_recorder(method: &Method) -> String {
    let first = match method.preload {
        None => {
            "the allocator is not linked: leave out `--no-preload` to record with no edit, or put `retry_coverage::install!();` in each test binary"
        }
        Some(_) => {
            "only tools ran, such as Cargo, a compiler, make or a shell, and those are never recorded"
        }
    };
    format!(
        "no recorder started, so nothing is known about coverage. Likely causes:\n\
         - {first}\n\
         - the variable RETRY_COVERAGE_OUT was not set in the tests: a wrapper cleared the environment\n\
         - no test ran, or the tests could not write their journals and said so in a warning"
    )
}

/// The folder goes when this is dropped.
pub struct Recording<'a> {
    /// It answers for as long as this lives.
    _questions: Option<Questions>,
    folder: TempDir,
    method: &'a Method,
    /// Has the binaries that ran, even if their files are gone.
    pub binaries: Arc<OpenBinaries>,
}

impl<'a> Recording<'a> {
    pub fn in_folder(folder: &Path, method: &'a Method) -> Result<Self> {
        let make = || {
            tempfile::Builder::new()
                .prefix(".retry-coverage-")
                .tempdir_in(std::path::absolute(folder)?)
        };
        let cannot = || {
            format!(
                "cannot write in {}; choose a folder that exists and is writable",
                folder.display()
            )
        };
        let folder = make().with_context(cannot)?;
        // With too low a hard limit, children with a cleared environment go unrecorded.
        let _ = getrlimit(Resource::RLIMIT_LOCKS).and_then(|(_, hard)| {
            setrlimit(Resource::RLIMIT_LOCKS, children::mark_of(std::process::id()), hard)
        });
        let (binaries, _questions) = (
            OpenBinaries::in_folder(folder.path()).into(),
            Questions::about(folder.path().join(CSV)),
        );
        Ok(Self { binaries, _questions, folder, method })
    }

    pub fn csv(&self) -> PathBuf {
        self.folder.path().join(CSV)
    }

    /// Its processes leave their journals unresolved, so each binary is read once, by us.
    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env(variable(variables::OUT), self.csv())
            .env(variable(variables::DEFER), "1");
        if let Some(preload) = &self.method.preload {
            preload.apply(&mut command, &self.csv());
        }
        command
    }

    /// Like [`Self::command`], and notes its test binaries for [`Self::unlinked`].
    pub fn watched_command(&self, words: &[OsString]) -> Command {
        let mut command = self.command(words);
        if self.method.preload.is_none() {
            test_binaries::watch(&mut command, &self.csv().with_extension("binaries"));
        }
        command
    }

    /// The file names of the test binaries that ran without the allocator, each with whether that
    /// is a loss.
    pub fn unlinked(&self, journals: &[Journal]) -> BTreeMap<String, bool> {
        let found = test_binaries::unrecorded(&self.csv().with_extension("binaries"), journals);
        let judge = |(path, has_tests): (PathBuf, bool)| {
            let name = path.file_name().unwrap_or_default().display().to_string();
            let is_left_out =
                self.method.left_out.iter().any(|it| it.replace('-', "_") == without_hash(&name));
            (name, has_tests && !is_left_out)
        };
        found.into_iter().map(judge).collect()
    }

    fn journals(&self) -> Result<Vec<PathBuf>> {
        journal::paths_beside(&self.csv()).context("the folder that held the recorded data is gone; keep the output away from what the command cleans")
    }

    pub fn read_journals(&self) -> Result<Vec<Journal>> {
        load::read_journals(&self.journals()?)
    }

    /// The programs that the preload library could not record rightly, each with its fix.
    pub fn blind_spots(&self, journals: &[Journal]) -> BTreeSet<String> {
        self.method
            .preload
            .as_ref()
            .map(|preload| preload.blind_spots(&self.csv(), journals))
            .unwrap_or_default()
    }

    /// Empty if no recorder started.
    pub fn collect(&self, has_succeeded: bool) -> Result<Table> {
        let mut collector = Collector::default();
        wait_for_stragglers(&self.journals()?);
        let journals = self.journals()?;
        let found = read_csv(&self.csv(), &journals, &mut collector)?;
        let mut journals = load::read_journals(&journals)?;
        let notes = self.method.preload.as_ref().map(|it| it.drop_needless(&mut journals));
        for message in notes.into_iter().flatten() {
            collector.add(&Row::event(Status::Warning, message))?;
        }
        let mut resolved = Resolved::new(journals, &self.binaries.paths(), None);
        resolved.add_rows(&mut collector)?;
        let journals = resolved.journals;
        let has_data = found == Found::Rows || !journals.is_empty();
        let unlinked =
            self.unlinked(&journals).into_iter().filter(|&(_, is_lost)| is_lost && has_data);
        let unlinked = unlinked.map(|(name, _)| {
            let name = without_hash(&name);
            format!("the tests in {name} were not recorded, because {NOT_LINKED}, or record without `--no-preload`. If they do not matter, add `--leave-out {name}`")
        });
        for message in self.blind_spots(&journals).into_iter().chain(unlinked) {
            collector.add(&Row::event(Status::Incomplete, message))?;
        }
        if !has_succeeded && has_data {
            let message = "the tested command failed, so some tests may not have run; make it pass";
            collector.add(&Row::event(Status::Incomplete, message))?;
        }
        judge::finish(collector)
    }

    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }
}

/// A helper process often ends just after its parent, and would be reported as killed.
fn wait_for_stragglers(journals: &[PathBuf]) {
    let is_running = |path: &PathBuf| {
        let pid = journal::id_of(path).and_then(|id| id.split('-').next());
        // A process that has ended has no program, even before it is waited for.
        pid.is_some_and(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok())
            // A forked child has its parent's lock.
            || File::open(path).is_ok_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)))
    };
    let since = Instant::now();
    while journals.iter().any(is_running) && since.elapsed() < STRAGGLER_TIMEOUT {
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| {
        Exit::CommandFailed.because(format!(
            "cannot start {:?}: {error}; check its name and PATH",
            command.get_program()
        ))
    })
}

/// A signal that would end us ends the command instead, so what it recorded is still collected.
pub fn run_to_end(command: &mut Command) -> Result<ExitStatus> {
    let mut signals = Signals::new([SIGCHLD, SIGINT, SIGTERM, SIGHUP])?;
    let mut child = spawn(command)?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
            let _ = kill(Pid::from_raw(child.id() as i32), Signal::try_from(signal)?);
        }
    }
}
