//! The folder of one run, and the rows that it holds. `run` and every later reader use the same code.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use retry_coverage::format::journal::{self, Journal};
use retry_coverage::format::programs::{Project, without_hash};
use retry_coverage::format::row::{Row, Status};
use retry_coverage::format::run_record::{Cause, Ending, NAME_BYTES, RunRecord};

use crate::judge::Resolved;
use crate::table::{Collector, Found, NOT_LINKED, read_csv};

/// The start of such a folder's name.
pub const PREFIX: &str = ".retry-coverage-";
const RECORD: &str = "record";

pub struct RunFolder {
    path: PathBuf,
    pub record: RunRecord,
}

impl RunFolder {
    pub fn create(path: &Path) -> std::io::Result<Self> {
        Ok(Self { record: RunRecord::create(&path.join(RECORD))?, path: path.into() })
    }

    pub fn open(path: &Path) -> std::io::Result<Self> {
        Ok(Self { record: RunRecord::open(&path.join(RECORD), false)?, path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn record_path(&self) -> PathBuf {
        self.path.join(RECORD)
    }

    /// The processes' journals lie beside it. It has the rows of programs that were soon deleted.
    pub fn csv(&self) -> PathBuf {
        self.path.join("out.csv")
    }

    /// A copy of the preload library, whose frames are in every stack.
    pub fn library(&self) -> PathBuf {
        self.path.join("preload.so")
    }

    fn journal_paths(&self) -> Result<Vec<PathBuf>> {
        journal::paths_beside(&self.csv()).context("the folder that held the recorded data is gone; keep the output away from what the command cleans")
    }

    pub fn journals(&self) -> Result<Vec<Journal>> {
        read_journals(&self.journal_paths()?)
    }

    /// Whether any process may still add to it.
    pub fn is_in_use(&self) -> bool {
        self.record.missed().any(|(cause, _)| cause == Cause::Unknown)
            || is_locked(&self.record_path())
            || self.journal_paths().is_ok_and(|all| all.iter().any(|path| is_locked(path)))
    }

    /// The programs that were not recorded, each with its fix.
    pub fn missed(&self, journals: &[Journal]) -> BTreeSet<String> {
        let linked = journals.iter().filter(|it| it.root.is_none()).filter_map(program).map(name);
        let linked = BTreeSet::from_iter(
            linked.map(|it| it[..it.floor_char_boundary(NAME_BYTES)].to_owned()),
        );
        let is_lost =
            |(cause, name): &(Cause, String)| *cause == Cause::Unwritable || !linked.contains(name);
        self.record.missed().filter(is_lost).map(|(cause, name)| missed(cause, &name)).collect()
    }

    /// False, with nothing added, if no program was seen. `spares` are binaries that may have gone from their places.
    pub fn add_rows(&self, collector: &mut Collector, spares: &[PathBuf]) -> Result<bool> {
        let paths = self.journal_paths()?;
        let has_rows = read_csv(&self.csv(), &paths, collector)? == Found::Rows;
        let mut journals = read_journals(&paths)?;
        for message in drop_needless(&mut journals) {
            collector.add(&Row::event(Status::Warning, message))?;
        }
        let mut problems = self.missed(&journals);
        if !has_rows && journals.is_empty() && problems.is_empty() {
            return Ok(false);
        }
        if is_locked(&self.record_path()) {
            problems.insert("a shell or a test runner was still running, and may start more programs; have the command wait for it, or end it".into());
        }
        problems.extend(match self.record.ending() {
            Some(Ending::Passed) => None,
            Some(Ending::Failed) => Some("the tested command failed, so some tests may not have run; make it pass".into()),
            Some(Ending::Interrupted(number)) => {
                let signal = Signal::try_from(i32::from(number)).map_or("a signal", Signal::as_str);
                Some(format!("the run was interrupted by {signal}, so some tests may not have run; record again"))
            }
            None => Some("`retry-coverage run` was killed or is still running, so some tests may not have run; record again".into()),
        });
        problems
            .into_iter()
            .try_for_each(|it| collector.add(&Row::event(Status::Incomplete, it)))?;
        Resolved::new(journals, &[spares, &[self.library()]].concat(), None)
            .add_rows(collector)
            .and(Ok(true))
    }
}

fn missed(cause: Cause, name: &str) -> String {
    let why = match cause {
        Cause::Unknown => {
            "was started, but the recorder never ran in it. It may be setuid, lack a library, or have been killed at once"
        }
        Cause::Static => {
            "is statically linked, so the recorder cannot be loaded into it; link it dynamically with glibc, or add `retry_coverage::install!();`"
        }
        Cause::Environment => {
            "was started with a cleared environment or another LD_PRELOAD, so it was not recorded; pass every RETRY_COVERAGE_ variable on to it, and only add to LD_PRELOAD"
        }
        Cause::Loader => {
            "uses musl, an older glibc or another processor's code, so it ran without the recorder; build it for this system, or add `retry_coverage::install!();`"
        }
        Cause::Unreachable => {
            "was started as another user, or under another root or /proc, so it ran without the recorder; start `retry-coverage run` as that user and in that place"
        }
        Cause::Unwritable => {
            "could not create its journal, so it was not recorded; see its warning for the cause"
        }
        Cause::NoSuchFunction => {
            return format!(
                "no program that ran has the function {name} of [[allocator]], so that pool was not recorded; check the name, and see that the function is neither inlined nor stripped"
            );
        }
        Cause::NotLinked => {
            let name = without_hash(name);
            return format!(
                "the tests in {name} were not recorded, because {NOT_LINKED}, or record without `--no-preload`. If they do not matter, add `--leave-out {name}`"
            );
        }
    };
    match name {
        "" => "more programs went unrecorded than can be named; record a part of the suite to learn why".into(),
        name => format!("{name} {why}. If it does not matter, add `--leave-out {name}`"),
    }
}

/// Takes out the journals that add nothing, and says so where the user could gain from a change.
///
/// None of the user's code ran in a utility such as `sleep`, which a test started and then killed.
/// A program that links release 1 writes a journal of its own, and only that one knows its scopes.
fn drop_needless(journals: &mut Vec<Journal>) -> BTreeSet<String> {
    let process = |journal: &Journal| Some((program(journal)?.to_owned(), journal.process.pid));
    let linked = journals.iter().filter(|it| it.root.is_none()).filter_map(process);
    let (linked, mut notes) = (BTreeSet::from_iter(linked), BTreeSet::new());
    journals.retain(|journal| {
        let Some((process, root)) = process(journal).zip(journal.root.clone()) else { return true };
        if linked.contains(&process) {
            let name = name(&process.0);
            notes.insert(format!("{name} links an older retry-coverage, so its calls of malloc are not recorded; run `cargo update retry-coverage`"));
            return false;
        }
        journal.finished || Project::new(root, "").tool(&process.0).is_none()
    });
    notes
}

fn program(journal: &Journal) -> Option<&Path> {
    Some(journal.modules.first()?.path.as_ref())
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

/// A process holds a lock on its journal, and `run` one on its folder, for as long as they live.
pub fn is_locked(path: &Path) -> bool {
    let is_held =
        || File::open(path).is_ok_and(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)));
    // Another command that asks the same holds it for a moment.
    is_held() && {
        std::thread::sleep(Duration::from_millis(2));
        is_held()
    }
}

pub fn read_journals(paths: &[PathBuf]) -> Result<Vec<Journal>> {
    let read = |path: &PathBuf| {
        let is_live = is_locked(path);
        let mut journal =
            Journal::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        journal.is_live = is_live;
        Ok(journal)
    };
    paths.iter().map(read).collect()
}
