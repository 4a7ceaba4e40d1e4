//! Asking Git how the work tree differs from a revision.

use std::path::Path;

use anyhow::{Context, Result, anyhow};

use super::Hunk;
use crate::exit::Exit;
use crate::input::checkout::is_source;
use crate::input::git::git;
use crate::{console, files};

/// These override whatever the user's configuration does to a diff.
const DIFF: [&str; 7] = [
    "diff",
    "--relative",
    "--find-renames",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--text",
];

/// The changes to the source files in `root`, files that Git does not track yet included.
pub fn hunks(root: &Path, revision: &str) -> Result<Vec<Hunk>> {
    let base = base(root, revision)?;
    let diff = |more: &[&str]| git(root, &[&DIFF, more].concat());
    let (changed, mut hunks) = (diff(&["--name-status", "-z", &base, "--"])?, Vec::new());
    let mut fields = changed.split_terminator('\0');
    while let Some(status) = fields.next() {
        let names = Vec::from_iter(fields.by_ref().take(if status.starts_with(['R', 'C']) {
            2
        } else {
            1
        }));
        if let Some(file) = names.last().filter(|file| is_source(file.as_ref())) {
            let only_changes = ["--unified=0", "--inter-hunk-context=0", &base, "--"];
            hunks.extend(parse(file, &diff(&[&only_changes, &names[..]].concat())?)?);
        }
    }
    let untracked = git(root, &["ls-files", "--others", "--exclude-standard", "-z"])?;
    for file in untracked.split_terminator('\0').filter(|file| is_source(file.as_ref())) {
        let text = files::read_text(&root.join(file)).unwrap_or_default();
        hunks.push(Hunk {
            file: file.into(),
            removed: Vec::new(),
            added: text.lines().map(Into::into).collect(),
            start: 1,
        });
    }
    Ok(hunks)
}

/// Where this branch left the revision, so that what has happened there since is not blamed on it.
fn base(root: &Path, revision: &str) -> Result<String> {
    let is_shallow = git(root, &["rev-parse", "--is-shallow-repository"])
        .with_context(|| format!("--since needs a Git repository at {}", root.display()))?;
    let commit = git(
        root,
        &[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ],
    );
    let commit = commit.map_err(|_| match is_shallow.trim() {
        "true" => anyhow!(
            "this shallow clone does not have {revision}; run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
        ),
        _ => Exit::Usage.because(format!("--since {revision}: Git knows no such commit; check the name, or fetch it")),
    })?;
    let base = git(root, &["merge-base", commit.trim(), "HEAD"]).unwrap_or_else(|_| {
        console::warn(format_args!("Git does not know where this branch left {revision}, so it is compared with {revision} itself; fetch more history"));
        commit
    });
    Ok(base.trim().to_owned())
}

/// One file's patch, without context.
fn parse(file: &str, patch: &str) -> Result<Vec<Hunk>> {
    let mut hunks: Vec<Hunk> = Vec::new();
    for line in patch.lines() {
        match (line.split_at_checked(1), hunks.last_mut()) {
            (Some(("@", header)), _) => {
                let start = header
                    .split_once(" +")
                    .and_then(|(_, new)| new.split([',', ' ']).next()?.parse().ok());
                let start = start.with_context(|| {
                    format!("cannot understand this line of `git diff`: {line}")
                })?;
                hunks.push(Hunk {
                    file: file.into(),
                    removed: Vec::new(),
                    added: Vec::new(),
                    start,
                });
            }
            (Some(("-", text)), Some(hunk)) => hunk.removed.push(text.into()),
            (Some(("+", text)), Some(hunk)) => hunk.added.push(text.into()),
            _ => {}
        }
    }
    Ok(hunks)
}
