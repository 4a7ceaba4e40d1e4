//! Running a command with recording on, in a folder of its own.

use std::ffi::{CStr, OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use retry_coverage::data::journal::Journal;
use retry_coverage::data::row::{Row, Status};
use retry_coverage::data::{journal, variables};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

use crate::dataset::{Collector, Dataset};
use crate::exit::Exit;
use crate::input;

pub const NO_RECORDER: &str = "no recorder started, so nothing is known about coverage. Likely causes:\n\
    - the allocator is not linked: put `retry_coverage::install!();` in each test binary\n\
    - the variable RETRY_COVERAGE_OUT was not set in the tests: a wrapper cleared the environment\n\
    - no test ran, or the tests could not write their journals and said so in a warning";

pub fn variable(name: &CStr) -> &OsStr {
    OsStr::from_bytes(name.to_bytes())
}

/// The folder goes when this is dropped.
pub struct Recording(TempDir);

impl Recording {
    pub fn in_folder(folder: &Path) -> Result<Self> {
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
        make().map(Self).with_context(cannot)
    }

    pub fn csv(&self) -> PathBuf {
        self.0.path().join("out.csv")
    }

    /// Its processes leave their journals unresolved, so each binary is read once, by us.
    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env(variable(variables::OUT), self.csv())
            .env(variable(variables::DEFER), "1");
        command
    }

    fn journals(&self) -> Result<Vec<PathBuf>> {
        journal::paths_beside(&self.csv()).context("the folder that held the recorded data is gone; keep the output away from what the command cleans")
    }

    pub fn read_journals(&self) -> Result<Vec<Journal>> {
        Ok(self.journals()?.iter().map(|path| Journal::read(path)).collect::<io::Result<_>>()?)
    }

    /// Empty if no recorder started.
    pub fn collect(&self, has_succeeded: bool) -> Result<Dataset> {
        let mut collector = Collector::default();
        let (found, journals) = (input::read_csv(&self.csv(), &mut collector)?, self.journals()?);
        input::read_journals(&journals, &mut collector)?;
        if !has_succeeded && (found == input::Found::Rows || !journals.is_empty()) {
            let message = "the tested command failed, so some tests may not have run; make it pass";
            collector.add(&Row::event(Status::Incomplete, message))?;
        }
        Ok(collector.finish())
    }

    pub fn keep(self) -> PathBuf {
        self.0.keep()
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
