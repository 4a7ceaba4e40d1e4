//! The project's source on this machine. The CSV that names its files is untrusted and the page
//! gets published, so only source files inside the project are read.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use retry_coverage::format::frame::{Frame, dependency};

use super::cargo;
use super::git::git;
use super::sources::FilesByName;
use crate::model::Source;
use crate::site_name::Language;
use crate::{files, settings};

const EXTENSIONS: &str = "rs c cc cpp cxx h hh hpp hxx inl ipp tcc cu cuh java scala kt";
const LARGEST_FILE: u64 = 8 << 20;

/// The folder that a run's paths are relative to.
pub struct Checkout {
    root: PathBuf,
    files: OnceCell<FilesByName>,
}

/// What may be the project's root, best first: the Cargo workspace around the current directory,
/// the nearest folder with settings or a Git repository, and the directory itself.
fn roots() -> &'static [PathBuf] {
    static ROOTS: OnceLock<Vec<PathBuf>> = OnceLock::new();
    ROOTS.get_or_init(|| {
        let Ok(here) = Path::new(".").canonicalize() else { return Vec::new() };
        let is_marked =
            |folder: &&Path| [settings::FILE, ".git"].iter().any(|it| folder.join(it).exists());
        let marked = here.ancestors().find(is_marked).map(Path::to_owned);
        [cargo::workspace_root(&here), marked, Some(here)].into_iter().flatten().collect()
    })
}

/// The folder whose C and C++ is the user's own.
pub fn project_root() -> Result<PathBuf> {
    roots().first().cloned().context("cannot find the current directory")
}

/// The commit that is checked out.
pub struct Commit {
    pub id: String,
    pub is_modified: bool,
}

impl Checkout {
    /// The first of the possible roots that has the most of the files. A workspace in a folder of
    /// the repository is possible too. A JVM frame's file is looked for in the whole project.
    pub fn holding<'a>(files: impl Iterator<Item = &'a str>) -> Option<Self> {
        let (files, roots) = (BTreeSet::from_iter(files), roots());
        let manifests =
            git(".".as_ref(), &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        let manifests = manifests.iter().flat_map(|list| list.split('\0')).map(Path::new);
        let below = manifests
            .filter(|it| it.ends_with("Cargo.toml"))
            .filter_map(|it| Some(it.canonicalize().ok()?.parent()?.to_owned()));
        let held = |root: &PathBuf| {
            files
                .iter()
                .filter(|file| dependency(file).is_none() && root.join(file).is_file())
                .count()
        };
        let all = roots.iter().cloned().chain(below).map(|root| (held(&root), root));
        let (count, best) = all.min_by_key(|(count, _)| Reverse(*count))?;
        let has_jvm = files.iter().any(|file| Language::of(Some(file)) == Language::Jvm);
        (count > 0 || has_jvm).then(|| Self { root: best, files: OnceCell::new() })
    }

    /// The one that holds a run's frames.
    pub fn of(frames: &[Frame<'_>]) -> Option<Self> {
        Self::holding(frames.iter().filter_map(|frame| frame.file))
    }

    /// The path from the root of a frame's file, if it may be read. The JVM gives only the file's
    /// name, and the function's package says which file of that name it is.
    pub fn find(&self, function: &str, file: &str) -> Option<PathBuf> {
        if self.source(file).is_some() || Language::of(Some(file)) != Language::Jvm {
            return self
                .source(file)
                .map(|_| Path::new(file).strip_prefix(".").unwrap_or(file.as_ref()).into());
        }
        let named = self.files.get_or_init(|| FilesByName::below(&self.root)).named(file);
        let package = function.rsplitn(3, '.').nth(2).unwrap_or_default();
        let is_in_package =
            |path: &&PathBuf| path.with_file_name("").ends_with(package.replace('.', "/"));
        // Scala and Kotlin let a file lie anywhere.
        let declares = |path: &&PathBuf| {
            let text = files::read_text(&self.root.join(path)).unwrap_or_default();
            text.lines().any(|line| {
                line.trim().trim_end_matches(';').strip_prefix("package ") == Some(package)
            })
        };
        named.iter().find(is_in_package).or_else(|| named.iter().find(declares)).cloned()
    }

    /// The root's path from that of its Git repository.
    pub fn in_repository(&self) -> PathBuf {
        git(&self.root, &["rev-parse", "--show-prefix"]).unwrap_or_default().into()
    }

    pub fn commit(&self) -> Option<Commit> {
        let id = git(&self.root, &["rev-parse", "HEAD"]).ok()?;
        let changes = git(&self.root, &["status", "--porcelain", "--untracked-files=no"]);
        Some(Commit { id, is_modified: !changes.ok()?.is_empty() })
    }

    /// Those of a run's source files that differ here. One that is missing may have been
    /// generated, and if it was deleted, another has changed too.
    pub fn changed<'a>(&self, sources: &'a [Source]) -> BTreeSet<&'a str> {
        let differs = |Source { path, checksum }: &&Source| {
            let content = self.source(path).and_then(|file| std::fs::read(file).ok());
            checksum.is_none()
                || content.is_some_and(|it| Some(Source::checksum_of(&it)) != *checksum)
        };
        sources.iter().filter(differs).map(|source| source.path.as_str()).collect()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn text(&self, file: &str) -> Option<String> {
        files::read_source(&self.source(file)?).ok()
    }

    /// The real path of a file, if it may be read.
    pub fn source(&self, file: &str) -> Option<PathBuf> {
        let real = is_source(file.as_ref()).then(|| self.root.join(file))?.canonicalize().ok()?;
        let is_allowed = real.strip_prefix(&self.root).is_ok_and(is_source) && is_small_file(&real);
        is_allowed.then_some(real)
    }
}

/// A plain file that is not too large to be source.
pub fn is_small_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_FILE)
}

/// Relative, with no `..` and nothing hidden, and named like source code.
pub fn is_source(path: &Path) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
    path.strip_prefix(".").unwrap_or(path).components().all(is_plain)
        && path.extension().is_some_and(|end| EXTENSIONS.split(' ').any(|known| end == known))
}
