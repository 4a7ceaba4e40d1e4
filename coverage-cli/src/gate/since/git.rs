//! Asking Git how the work tree differs from a revision.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use foldhash::HashSet;

use super::{FileChange, Hunk};
use crate::exit::Exit;
use crate::project::checkout::is_source;
use crate::project::git::git;
use crate::{console, files};

/// These override whatever the user's configuration does to a diff.
const DIFF: [&str; 8] = [
    "diff",
    "--ignore-submodules=none",
    "--relative",
    "--find-renames",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--text",
];

/// The changes to the source files in `root`, files that Git does not track yet included.
/// One of `in_stacks` is source whatever it is called, and may lie in a submodule.
pub fn changes(root: &Path, revision: &str, in_stacks: &HashSet<&Path>) -> Result<Vec<FileChange>> {
    let base = base(root, revision)?;
    let diff = |more: &[&str]| git(root, &[&DIFF, more].concat());
    let (changed, mut changes) = (diff(&["--name-status", "-z", &base, "--"])?, Vec::new());
    let read = |file: &str| {
        files::read_source(&root.join(file))
            .with_context(|| format!("cannot read {file}, which has changed"))
    };
    let is_wanted = |file: &str| is_source(file.as_ref()) || in_stacks.contains(Path::new(file));
    let mut fields = changed.split_terminator('\0');
    while let Some(status) = fields.next() {
        let names = Vec::from_iter(fields.by_ref().take(if status.starts_with(['R', 'C']) {
            2
        } else {
            1
        }));
        let Some(&file) = names.last() else { continue };
        if root.join(file).is_dir() {
            let inside =
                HashSet::from_iter(in_stacks.iter().filter_map(|it| it.strip_prefix(file).ok()));
            if !inside.is_empty() {
                changes.extend(of_submodule(
                    root,
                    file,
                    &format!("{base}:./{}", names[0]),
                    &inside,
                )?);
            }
        } else if is_wanted(file) {
            let only_changes = ["--unified=0", "--inter-hunk-context=0", &base, "--"];
            let hunks = parse(&diff(&[&only_changes, &names[..]].concat())?)?;
            let old = match status {
                "A" => String::new(),
                _ => git(root, &["cat-file", "blob", &format!("{base}:./{}", names[0])])?,
            };
            let new = if root.join(file).is_file() { read(file)? } else { String::new() };
            changes.push(FileChange { file: file.into(), old, new, hunks });
        }
    }
    let untracked = git(root, &["ls-files", "--others", "--exclude-standard", "-z"])?;
    for file in
        untracked.split_terminator('\0').filter(|file| is_wanted(file) && root.join(file).is_file())
    {
        let (old, new, hunks) =
            (String::new(), read(file)?, vec![Hunk { removed: 0..0, added: 1..u32::MAX }]);
        changes.push(FileChange { file: file.into(), old, new, hunks });
    }
    Ok(changes)
}

/// `before` names the submodule in the earlier commit.
fn of_submodule(
    root: &Path,
    folder: &str,
    before: &str,
    in_stacks: &HashSet<&Path>,
) -> Result<Vec<FileChange>> {
    let found = git(root, &["rev-parse", before])
        .and_then(|it| changes(&root.join(folder), it.trim(), in_stacks));
    let found = found.map_err(|error| anyhow!("--since cannot compare the submodule {folder} ({error:#}); fetch its history, or use a baseline"))?;
    Ok(found
        .into_iter()
        .map(|it| FileChange { file: format!("{folder}/{}", it.file), ..it })
        .collect())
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
fn parse(patch: &str) -> Result<Vec<Hunk>> {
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
    let headers = patch.lines().filter(|line| line.starts_with("@@ "));
    headers
        .map(|it| {
            hunk(it).with_context(|| format!("cannot understand this line of `git diff`: {it}"))
        })
        .collect()
}
