//! Running Git.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Its output, from running it in `root`.
pub fn git(root: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command
        .arg("--literal-pathspecs")
        .args(arguments)
        .current_dir(root)
        .env_remove("GIT_DIFF_OPTS");
    let output = command.output().context("cannot start git; install it")?;
    ensure!(
        output.status.success(),
        "git {}: {}",
        arguments[0],
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
