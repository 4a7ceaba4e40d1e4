//! Recording one command twice: in the work tree, and at an earlier commit.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use retry_coverage::format::variables;

use super::signals::{Forwarder, Outcome};
use super::{Method, inherited, library, variable};
use crate::exit::Exit;
use crate::model::{Run, Source};
use crate::project::checkout::project_root;
use crate::project::git::git;
use crate::project::history::Commit;
use crate::{console, files, load};

/// Older recordings are removed.
const MOST_CACHED: usize = 16;
/// The variables that start so decide what a build makes, or what is recorded.
const BUILD_VARIABLES: [&str; 8] = [
    "RETRY_COVERAGE_",
    "RUSTFLAGS",
    "RUSTUP_TOOLCHAIN",
    "CARGO_PROFILE_",
    "CC",
    "CXX",
    "CFLAGS",
    "LDFLAGS",
];

pub struct BothSides<'a> {
    commit: &'a Commit,
    words: &'a [OsString],
    method: &'a Method,
    /// In the repository's Git folder.
    cache: PathBuf,
}

impl<'a> BothSides<'a> {
    pub fn new(commit: &'a Commit, words: &'a [OsString], method: &'a Method) -> Result<Self> {
        let cache = Path::new(&git(&commit.top, &["rev-parse", "--absolute-git-dir"])?)
            .join("retry-coverage");
        files::make_folder(&cache).and(Ok(Self { commit, words, method, cache }))
    }

    /// What the command prints goes to stderr, so that stdout has the verdict alone.
    fn record(&self, csv: &Path, prepare: impl FnOnce(&mut Command)) -> Result<Outcome> {
        let mut run = Command::new("/proc/self/exe");
        run.args(["run", "--config", "/dev/null", "-o"])
            .arg(csv)
            .args(self.method.flags())
            .arg("--")
            .args(self.words);
        prepare(run.env_remove(variable(variables::OUT)).stdin(Stdio::null()).stdout(io::stderr()));
        inherited::pass_on(&mut run);
        let forwarder = Forwarder::start()?;
        forwarder.wait_for(super::spawn(&mut run)?)
    }

    /// Returns the CSV, which stays until the next time.
    pub fn work_tree(&self) -> Result<PathBuf> {
        let csv = self.cache.join("work-tree.csv.gz");
        let outcome = self.record(&csv, |_| ())?;
        match outcome.status.code() {
            Some(0 | 4) if outcome.interruption.is_none() => Ok(csv),
            Some(3) => {
                Err(Exit::CommandFailed
                    .because("the command failed in the work tree; make it pass"))
            }
            _ => outcome.result().and(Err(Exit::BadData.because("interrupted"))),
        }
    }

    pub fn earlier(&self) -> Result<Run> {
        let (here, id) = (env::current_dir()?.canonicalize()?, &self.commit.id);
        let csv = self.cache.join(format!("{id}-{:016x}.csv.gz", self.key(&here)));
        if let Some(table) =
            csv.exists().then(|| load::load(std::slice::from_ref(&csv)).ok()).flatten()
        {
            console::note(format_args!("{id:.12} was recorded before, in {}", csv.display()));
            return Ok(table.into());
        }
        console::note(format_args!("recording {id:.12} in a temporary work tree"));
        let temporary = tempfile::Builder::new().prefix("retry-coverage-").tempdir()?;
        let top = temporary
            .path()
            .canonicalize()?
            .join(self.commit.top.file_name().unwrap_or("tree".as_ref()));
        fs::create_dir(&top)?;
        self.commit.check_out(&top).with_context(|| format!("cannot check out {id:.12}"))?;
        let there =
            |path: &Path| top.join(path.strip_prefix(&self.commit.top).unwrap_or("".as_ref()));
        let (root, draft) = (project_root()?, temporary.path().join("earlier.csv.gz"));
        // A library may leave this out of Git, and other versions of its dependencies would be built.
        if !there(&root).join("Cargo.lock").exists() {
            let _ = fs::copy(root.join("Cargo.lock"), there(&root).join("Cargo.lock"));
        }
        // In a folder that both trees built in, Cargo would take one's programs for the other's.
        let target = there(&root).join("target");
        let outcome = self.record(&draft, |run| {
            run.current_dir(there(&here)).env("PWD", there(&here));
            run.env("CARGO_TARGET_DIR", &target).env("CARGO_BUILD_BUILD_DIR", &target);
        })?;
        ensure!(
            outcome.status.success(),
            "there is nothing to compare with, because {id:.12} does not build, fails its tests or cannot be recorded whole; see above. The command must build all that it runs, from a fresh checkout"
        );
        let run = Run::from(load::load(std::slice::from_ref(&draft))?);
        let is_there = |Source { path, checksum }: &Source| {
            fs::read(there(&root).join(path))
                .map_or(true, |it| Some(Source::checksum_of(&it)) == *checksum)
        };
        ensure!(
            !run.sources.is_empty() && run.sources.iter().all(is_there),
            "the command did not run the code of {id:.12}; have it build its programs, and name them by relative paths"
        );
        files::write(&csv, |out| io::copy(&mut fs::File::open(&draft)?, out).map(drop))?;
        self.remove_oldest();
        Ok(run)
    }

    fn key(&self, here: &Path) -> u64 {
        let is_for_build = |(name, _): &(OsString, _)| {
            BUILD_VARIABLES.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
        };
        let variables = std::collections::BTreeMap::from_iter(env::vars_os().filter(is_for_build));
        let compilers = ["rustc", "cc"]
            .map(|it| Command::new(it).arg("--version").output().ok().map(|it| it.stdout));
        let ours = (
            env!("CARGO_PKG_VERSION"),
            Source::checksum_of(library::BYTES),
            Vec::from_iter(self.method.flags()),
        );
        let mut hasher = DefaultHasher::new();
        (self.words, here.strip_prefix(&self.commit.top).ok(), variables, compilers, ours)
            .hash(&mut hasher);
        hasher.finish()
    }

    fn remove_oldest(&self) {
        let all = fs::read_dir(&self.cache).into_iter().flatten().flatten();
        let mut all = Vec::from_iter(
            all.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path()))),
        );
        all.sort();
        all.iter().rev().skip(MOST_CACHED).for_each(|(_, path)| _ = fs::remove_file(path));
    }
}
