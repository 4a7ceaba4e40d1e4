//! Asking Git what the project was at another commit.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::git::{self, git};
use crate::console;
use crate::exit::Exit;

/// These override whatever the user's configuration does to a diff.
const DIFF: [&str; 4] = ["diff", "--no-color", "--no-ext-diff", "--no-textconv"];

/// A commit of the repository at `top`.
pub struct Commit {
    pub top: PathBuf,
    pub id: String,
}

/// A file whose content in the work tree may not be what it was.
pub struct Changed {
    /// Its real path now.
    pub path: PathBuf,
    /// Its repository, and its blob there. `None` for a new file.
    was: Option<(PathBuf, String)>,
}

/// The numbers of lines that were replaced, and of those that replace them. Either may be empty.
#[derive(Debug, PartialEq)]
pub struct Hunk {
    pub removed: Range<u32>,
    pub added: Range<u32>,
}

impl Commit {
    pub fn named(folder: &Path, name: &str) -> Result<Self> {
        let top = git(folder, &["rev-parse", "--show-toplevel"])?.into();
        let name = format!("{name}^{{commit}}");
        Ok(Self { top, id: git(folder, &["rev-parse", "--verify", "--end-of-options", &name])? })
    }

    /// Where this branch left the revision, so that what has happened there since is not blamed on it.
    pub fn fork_point(folder: &Path, revision: &str) -> Result<Self> {
        let is_shallow = git(folder, &["rev-parse", "--is-shallow-repository"])
            .with_context(|| format!("--since needs a Git repository at {}", folder.display()))?;
        let commit = Self::named(folder, revision).map_err(|_| match &*is_shallow {
            "true" => anyhow!(
                "this shallow clone does not have {revision}; run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
            ),
            _ => Exit::Usage.because(format!("--since {revision}: Git knows no such commit; check the name, or fetch it")),
        })?;
        let id = git(folder, &["merge-base", &commit.id, "HEAD"]).unwrap_or_else(|_| {
            console::warn(format_args!("Git does not know where this branch left {revision}, so it is compared with {revision} itself; fetch more history"));
            commit.id.clone()
        });
        Ok(Self { id, ..commit })
    }

    pub fn content(&self, file: &Path) -> Option<Vec<u8>> {
        let blob = format!("{}:{}", self.id, file.strip_prefix(&self.top).ok()?.to_str()?);
        git::output(&mut git::command(&self.top), &["cat-file", "--filters", &blob]).ok()
    }

    /// Files that Git does not track yet, and those in submodules, are included.
    pub fn changes(&self) -> Result<Vec<Changed>> {
        let flags = [
            "--raw",
            "--no-abbrev",
            "--no-relative",
            "--find-renames",
            "--ignore-submodules=none",
            "-z",
            &self.id,
            "--",
        ];
        let (listed, mut changes) = (git(&self.top, &[&DIFF[..], &flags].concat())?, Vec::new());
        let mut fields = listed.split_terminator('\0');
        while let Some(about) = fields.next() {
            // The two modes, the two objects, and a letter.
            let about = Vec::from_iter(about.split(' '));
            let Some(name) = fields.nth(usize::from(about[4].starts_with('R'))) else { break };
            let (path, old) =
                (self.top.join(name), Some(about[2].to_owned()).filter(|_| about[4] != "A"));
            match (about[0], old) {
                (":160000", Some(id)) if path.join(".git").exists() => {
                    let inside = Self { top: path, id }.changes();
                    changes.extend(inside.with_context(|| {
                        format!("cannot compare the submodule {name}; fetch its history")
                    })?);
                }
                (":160000", _) => {}
                (_, old) => changes.extend(Changed::at(path, old.map(|id| (self.top.clone(), id)))),
            }
        }
        let untracked = git(&self.top, &["ls-files", "--others", "--exclude-standard", "-z"])?;
        changes.extend(
            untracked.split_terminator('\0').flat_map(|it| Changed::at(self.top.join(it), None)),
        );
        Ok(changes)
    }

    /// Fills an empty folder with the commit and its submodules, as a repository that borrows the objects.
    pub fn check_out(&self, to: &Path) -> Result<()> {
        let objects =
            git(&self.top, &["rev-parse", "--path-format=absolute", "--git-path", "objects"])?;
        git(to, &["init", "--quiet"])?;
        fs::write(to.join(".git/objects/info/alternates"), objects)?;
        let shallow =
            git(&self.top, &["rev-parse", "--path-format=absolute", "--git-path", "shallow"])?;
        let _ = fs::copy(shallow, to.join(".git/shallow"));
        // In the user's repository, so that its filters apply and a partial clone fetches what it lacks.
        let mut theirs = git::command(&self.top);
        theirs.env("GIT_INDEX_FILE", to.join(".git/index")).env("GIT_WORK_TREE", to);
        theirs.args(["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"]);
        git::output(
            &mut theirs,
            &[
                "read-tree",
                "--reset",
                "-u",
                "--no-sparse-checkout",
                "--no-recurse-submodules",
                &self.id,
            ],
        )?;
        fs::write(to.join(".git/HEAD"), &self.id)?;
        for entry in git(&self.top, &["ls-tree", "-rz", &self.id])?.split('\0') {
            let submodule = entry.strip_prefix("160000 commit ").and_then(|it| it.split_once('\t'));
            if let Some((id, name)) =
                submodule.filter(|(_, name)| self.top.join(name).join(".git").exists())
            {
                Self { top: self.top.join(name), id: id.into() }.check_out(&to.join(name))?;
            }
        }
        Ok(())
    }
}

impl Changed {
    /// Git lists a new submodule as one folder.
    fn at(path: PathBuf, was: Option<(PathBuf, String)>) -> Vec<Self> {
        if was.is_some() || path.is_symlink() || !path.is_dir() {
            return vec![Self { path, was }];
        }
        let inside = git(&path, &["ls-files", "--cached", "--others", "--exclude-standard", "-z"]);
        let inside = inside.unwrap_or_default();
        let names = inside.split_terminator('\0').filter(|name| *name != "./");
        names.flat_map(|name| Self::at(path.join(name), None)).collect()
    }

    pub fn is_new(&self) -> bool {
        self.was.is_none()
    }

    /// Empty for a new file.
    pub fn old_content(&self) -> Result<Vec<u8>> {
        let Some((top, blob)) = &self.was else { return Ok(Vec::new()) };
        git::output(&mut git::command(top), &["cat-file", "blob", blob])
    }
}

/// How two texts differ, white space aside.
pub fn hunks(old: &str, new: &str) -> Result<Vec<Hunk>> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("old"), old).and(fs::write(folder.path().join("new"), new))?;
    let flags =
        ["--no-index", "--text", "-wU0", "--inter-hunk-context=0", "--histogram", "old", "new"];
    let patch = git::command(folder.path())
        .args(DIFF)
        .args(flags)
        .output()
        .context("cannot start git; install it")?;
    anyhow::ensure!(
        matches!(patch.status.code(), Some(0 | 1)),
        "git diff: {}",
        String::from_utf8_lossy(&patch.stderr)
    );
    let lines = |range: &str| {
        let (start, count) = range.get(1..)?.split_once(',').unwrap_or((&range[1..], "1"));
        let count: u32 = count.parse().ok()?;
        // An empty side names the line before it.
        let start = start.parse::<u32>().ok()? + u32::from(count == 0);
        Some(start..start + count)
    };
    let hunk = |header: &str| {
        let mut sides = header.split(' ').skip(1).map(lines);
        Some(Hunk { removed: sides.next()??, added: sides.next()?? })
    };
    let patch = String::from_utf8_lossy(&patch.stdout);
    let headers = patch.lines().filter(|line| line.starts_with("@@ "));
    headers
        .map(|it| {
            hunk(it).with_context(|| format!("cannot understand this line of `git diff`: {it}"))
        })
        .collect()
}

#[test]
fn a_hunk_with_an_empty_side_starts_after_the_line_that_git_names() {
    let expected = [(1..1, 1..2), (3..4, 4..4)].map(|(removed, added)| Hunk { removed, added });
    assert_eq!(hunks("a\nb\nc\n", "new\n  a\nb\n").unwrap(), expected);
}
