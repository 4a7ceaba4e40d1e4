//! Loading the recorder into programs that need not link it, and naming those it missed.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result};
use retry_coverage::format::journal::Journal;
use retry_coverage::format::programs::{Project, Tool};
use retry_coverage::format::unseen::{self, Cause};
use retry_coverage::format::variables;

use super::library::Library;
use super::variable;
use crate::exit::Exit;
use crate::project::checkout;

pub struct Preload {
    library: Library,
    root: PathBuf,
    left_out: Vec<String>,
}

impl Preload {
    pub(super) fn new(left_out: Vec<String>) -> Result<Self> {
        let message = "preloading needs glibc; install retry-coverage-cli for a `-gnu` target, or link the library and pass --no-preload";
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

    /// Takes out the journals that add nothing, and says so where the user could gain from a change.
    ///
    /// None of the user's code ran in a utility such as `sleep`, which a test started and then killed.
    /// A program that links release 1 writes a journal of its own, and only that one knows its scopes.
    pub fn drop_needless(&self, journals: &mut Vec<Journal>) -> BTreeSet<String> {
        let process = |journal: &Journal| Some((program(journal)?.to_owned(), journal.process.pid));
        let linked = journals.iter().filter(|it| it.root.is_none()).filter_map(process);
        let (linked, mut notes) = (BTreeSet::from_iter(linked), BTreeSet::new());
        journals.retain(|journal| {
            let Some(process) = process(journal).filter(|_| journal.root.is_some()) else {
                return true;
            };
            if linked.contains(&process) {
                let name = name(&process.0);
                notes.insert(format!("{name} links an older retry-coverage, so its calls of malloc are not recorded; run `cargo update retry-coverage`"));
                return false;
            }
            journal.finished || self.project().tool(&process.0).is_none()
        });
        notes
    }

    /// What the journals of a run lack, each with its fix.
    pub fn blind_spots(&self, csv: &Path, journals: &[Journal]) -> BTreeSet<String> {
        let project = self.project();
        let linked = Vec::from_iter(journals.iter().filter(|it| it.root.is_none()));
        let list = fs::read(unseen::path_beside(csv)).unwrap_or_default();
        let unseen = unseen::parse(&list).filter(|(cause, path)| {
            let records_itself = linked.iter().any(|journal| program(journal) == Some(path));
            // What a shell starts has its environment.
            let hides_others = |tool| tool == Tool::Shell && *cause == Cause::Environment;
            project.tool(path).is_none_or(hides_others) && !records_itself
        });
        let unseen = unseen.map(|(cause, path)| {
            let why = match cause {
                Cause::Static => "is statically linked, so the recorder cannot be loaded into it; link it dynamically (no `-static`, `+crt-static` or musl target), or add `retry_coverage::install!();`",
                Cause::Environment => "was started with a cleared environment or another LD_PRELOAD, so it was not recorded; pass every RETRY_COVERAGE_ variable on to it, and only add to LD_PRELOAD",
            };
            format!("{0} {why}. If it is only a tool, add `--leave-out {0}`", name(&path))
        });
        unseen.collect()
    }
}

fn program(journal: &Journal) -> Option<&Path> {
    Some(journal.modules.first()?.path.as_ref())
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
