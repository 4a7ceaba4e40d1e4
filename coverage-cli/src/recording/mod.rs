//! Running a command with recording on, in a folder of its own.

pub mod ahead;
mod flags;
pub mod inherited;
mod library;
mod open_binaries;
mod preload;
mod questions;
pub mod revision;
pub mod signals;
pub mod test_binaries;
mod variable;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use retry_coverage::format::journal::Journal;
use retry_coverage::format::programs::without_hash;
use retry_coverage::format::run_record::{Cause, Ending};
use retry_coverage::format::{children, variables};
use tempfile::TempDir;

use crate::exit::Exit;
use crate::run_folder::{PREFIX, RunFolder};
use crate::table::{Collector, Table};
use crate::{judge, project};
pub use flags::{Flags, Method};
pub use open_binaries::OpenBinaries;
use questions::Questions;
use signals::{Forwarder, Outcome};
pub use variable::variable;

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
    /// Tells other commands that the folder is in use.
    _lock: File,
    temporary: TempDir,
    pub folder: RunFolder,
    method: &'a Method,
    /// Has the binaries that ran, even if their files are gone.
    pub binaries: Arc<OpenBinaries>,
}

impl<'a> Recording<'a> {
    pub fn in_folder(folder: &Path, method: &'a Method) -> Result<Self> {
        let make = || {
            let temporary =
                tempfile::Builder::new().prefix(PREFIX).tempdir_in(std::path::absolute(folder)?)?;
            let lock = File::open(temporary.path())?;
            let _ = lock.try_lock_shared();
            std::io::Result::Ok((RunFolder::create(temporary.path())?, temporary, lock))
        };
        let cannot = || {
            format!(
                "cannot write in {}; choose a folder that exists, is writable and has room",
                folder.display()
            )
        };
        let (folder, temporary, _lock) = make().with_context(cannot)?;
        // With too low a hard limit, children with a cleared environment go unrecorded.
        let _ = getrlimit(Resource::RLIMIT_LOCKS).and_then(|(_, hard)| {
            setrlimit(Resource::RLIMIT_LOCKS, children::mark_of(std::process::id()), hard)
        });
        let (binaries, _questions) =
            (OpenBinaries::in_folder(folder.path()).into(), Questions::about(folder.csv()));
        Ok(Self { binaries, _questions, _lock, temporary, folder, method })
    }

    /// Its processes leave their journals unresolved, so each binary is read once, by us.
    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env(variable(variables::OUT), self.folder.csv())
            .env(variable(variables::DEFER), self.folder.record_path());
        if let Some(preload) = &self.method.preload {
            preload.apply(&mut command, &self.folder.record);
        }
        inherited::pass_on(&mut command);
        command
    }

    fn test_binaries(&self) -> PathBuf {
        self.folder.path().join("binaries")
    }

    /// Like [`Self::command`], and notes its test binaries for [`Self::unlinked`].
    pub fn watched_command(&self, words: &[OsString]) -> Command {
        let mut command = self.command(words);
        if self.method.preload.is_none() {
            test_binaries::watch(&mut command, &self.test_binaries());
        }
        command
    }

    /// The file names of the test binaries that ran without the allocator, each with whether that
    /// is a loss.
    pub fn unlinked(&self, journals: &[Journal]) -> BTreeMap<String, bool> {
        let found = test_binaries::unrecorded(&self.test_binaries(), journals);
        let judge = |(path, has_tests): (PathBuf, bool)| {
            let name = path.file_name().unwrap_or_default().display().to_string();
            let is_left_out =
                self.method.left_out.iter().any(|it| it.replace('-', "_") == without_hash(&name));
            (name, has_tests && !is_left_out)
        };
        found.into_iter().map(judge).collect()
    }

    /// Runs the command, waits a little for what it leaves running, and records how it ended.
    pub fn run_to_end(&self, mut command: Command) -> Result<Outcome> {
        let forwarder = Forwarder::start()?;
        let child = spawn(&mut command)?;
        drop(command);
        let _resolver = ahead::Resolver::start(&self.folder.csv());
        let outcome = forwarder.wait_for(child)?;
        // A helper process often ends just after its parent.
        let since = Instant::now();
        while self.folder.is_in_use() && since.elapsed() < STRAGGLER_TIMEOUT {
            std::thread::sleep(Duration::from_millis(10));
        }
        if self.test_binaries().exists() {
            let journals = self.folder.journals()?;
            for (name, is_lost) in self.unlinked(&journals) {
                if is_lost && !journals.is_empty() {
                    self.folder.record.add(Cause::NotLinked, name.as_bytes());
                }
            }
        }
        self.folder.record.end(match outcome.interruption {
            Some(signal) => Ending::Interrupted(signal as u8),
            None if outcome.status.success() => Ending::Passed,
            None => Ending::Failed,
        });
        Ok(outcome)
    }

    /// Empty if no recorder started.
    pub fn collect(&self) -> Result<Table> {
        self.method.preload.iter().for_each(|it| project::ask_ahead(&it.root));
        let mut collector = Collector::default();
        self.folder.add_rows(&mut collector, &self.binaries.paths())?;
        judge::finish(collector)
    }

    /// Lets the folder be read after this process has gone.
    pub fn make_self_contained(&self) -> Result<()> {
        let path = self.folder.library();
        std::fs::write(&path, library::BYTES)
            .with_context(|| format!("cannot write {}; make room on its disk", path.display()))
    }

    /// Says whether the folder stays when this is dropped.
    pub fn keep(&mut self, keeps: bool) {
        self.temporary.disable_cleanup(keeps);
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
