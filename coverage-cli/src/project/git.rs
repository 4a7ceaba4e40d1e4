//! Running Git.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// It is to run in `folder`, and to leave the index alone.
pub fn command(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.args([
        "--literal-pathspecs",
        "--no-optional-locks",
        "-c",
        "diff.autoRefreshIndex=false",
    ]);
    // A hook has these set, for a repository that may not be the one in `folder`.
    for name in ["GIT_DIFF_OPTS", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(name);
    }
    command.current_dir(folder);
    command
}

pub fn output(command: &mut Command, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = command.args(arguments).output().context("cannot start git; install it")?;
    ensure!(
        output.status.success(),
        "git {}: {}",
        arguments[0],
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// Its output, without the line break at the end.
pub fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = output(&mut command(folder), arguments)?;
    Ok(String::from_utf8_lossy(output.strip_suffix(b"\n").unwrap_or(&output)).into_owned())
}
