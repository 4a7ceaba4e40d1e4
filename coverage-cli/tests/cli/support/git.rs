//! Git, without the settings of whoever runs the tests.

use super::{Outcome, Sandbox};

impl Sandbox {
    /// Runs a shell script, in which `git` can commit.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Outcome {
        let git = "git() { command git -c user.name=Test -c user.email=test@example.com \"$@\"; }";
        let shell = self.command("sh").args(["-ec", &format!("{git}; {script}")]);
        shell.env("GIT_CONFIG_GLOBAL", "/dev/null").exits(0)
    }
}
