//! `--preload`: lending the recorder to programs that do not link it, and naming those it missed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result};
use retry_coverage::format::journal::Journal;
use retry_coverage::format::unseen::{self, Cause};
use retry_coverage::format::variables;
use retry_coverage::symbols::programs::{Project, Tool};

use super::library::Library;
use super::variable;
use crate::exit::Exit;
use crate::input::checkout;

pub struct Preload {
    library: Library,
    root: PathBuf,
    left_out: Vec<String>,
}

impl Preload {
    pub(super) fn new(left_out: Vec<String>) -> Result<Self> {
        let message = "--preload needs glibc; install retry-coverage-cli for a `-gnu` target";
        let library = Library::new().ok_or_else(|| Exit::Usage.because(message.to_owned()))?;
        let library = library.context("cannot put the preload library in memory")?;
        Ok(Self { library, root: checkout::project_root()?, left_out })
    }

    /// Has a command load the library. `csv` is the file that it records to.
    pub fn apply(&self, command: &mut Command, csv: &Path) {
        let ours = self.library.path();
        let (libraries, sanitizer) = (env::var_os("LD_PRELOAD"), env::var_os("ASAN_OPTIONS"));
        let before = |first: &str, rest: Option<_>| {
            Vec::from_iter(iter::once(first.into()).chain(rest)).join(OsStr::new(":"))
        };
        command
            .env("LD_PRELOAD", before(&ours, libraries))
            // AddressSanitizer would otherwise end its program for not being loaded first.
            .env("ASAN_OPTIONS", before("verify_asan_link_order=0", sanitizer))
            .env(variable(variables::PRELOAD), &self.root)
            .env(variable(variables::LEAVE_OUT), self.left_out.join("/"));
        // The library looks at every later program before it starts, but not at this first one.
        let is_static = |path: &PathBuf| File::open(path).is_ok_and(|it| unseen::is_static(&it));
        let program =
            which::which(command.get_program()).ok().and_then(|it| it.canonicalize().ok());
        if let Some(path) = program.filter(is_static) {
            let entry =
                [&[Cause::Static as u8], path.as_os_str().as_encoded_bytes(), &[0]].concat();
            // If this fails, the recorder cannot write there either, and that is reported.
            let _ = fs::write(unseen::path_beside(csv), entry);
        }
    }

    fn project(&self) -> Project {
        Project::new(self.root.clone(), &self.left_out.join("/"))
    }

    /// Whether a journal is that of a utility such as `sleep`, which a test started and then killed.
    /// None of the user's code ran in it, so nothing of theirs is missing.
    pub fn is_killed_utility(&self, journal: &Journal) -> bool {
        let is_preloaded = journal.root.is_some();
        is_preloaded
            && !journal.finished
            && program(journal).is_some_and(|it| self.project().tool(it).is_some())
    }

    /// What the journals of a run lack or have twice, each with its fix.
    pub fn blind_spots(&self, csv: &Path, journals: &[Journal]) -> BTreeSet<String> {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let project = self.project();
        let (linked, preloaded): (Vec<_>, Vec<_>) =
            journals.iter().partition(|it| it.root.is_none());
        let list = fs::read(unseen::path_beside(csv)).unwrap_or_default();
        let unseen = unseen::parse(&list).filter(|(cause, path)| {
            let records_itself = linked.iter().any(|journal| program(journal) == Some(path));
            // What a shell starts has its environment.
            let hides_others = |tool| tool == Tool::Shell && *cause == Cause::Environment;
            project.tool(path).is_none_or(hides_others) && !records_itself
        });
        let unseen = unseen.map(|(cause, path)| {
            let why = match cause {
                Cause::Static => "is statically linked, so `--preload` cannot record it; link it dynamically (no `-static`, `+crt-static` or musl target), or add `retry_coverage::install!();`",
                Cause::Environment => "was started with a cleared environment or another LD_PRELOAD, so it was not recorded; pass every RETRY_COVERAGE_ variable on to it, and only add to LD_PRELOAD",
            };
            format!("{0} {why}. If it is only a tool, add `--leave-out {0}`", name(&path))
        });
        let process = |journal| (program(journal), journal.process.pid);
        let preloaded = BTreeSet::from_iter(preloaded.into_iter().map(process));
        let twice = linked.iter().filter(|journal| preloaded.contains(&process(journal)));
        let twice = twice.filter_map(|journal| program(journal)).map(|path| {
            format!("{} links an older retry-coverage, which counts its allocations a second time; run `cargo update retry-coverage`, or record without `--preload`", name(path))
        });
        unseen.chain(twice).collect()
    }
}

fn program(journal: &Journal) -> Option<&Path> {
    Some(journal.modules.first()?.path.as_ref())
}
