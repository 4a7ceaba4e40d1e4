//! Building the programs, and the folder that they run in.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{Args, name};

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Profile {
    Release,
    /// Dev, with opt-level 3 for retry-coverage, addr2line, gimli and object
    DevOpt,
    /// Dev, untouched
    Dev,
}

pub struct Workshop {
    /// Inputs and the last outputs stay here, for running a command again under a profiler.
    pub folder: PathBuf,
    target: PathBuf,
    cli: Option<PathBuf>,
}

impl Workshop {
    pub fn new(args: &Args) -> Result<Self> {
        let this = env::current_exe()?;
        let target = this.ancestors().nth(2).context("run this with `cargo run`")?.to_owned();
        let folder = target.join("compare");
        fs::create_dir_all(&folder)?;
        let find = |cli: &PathBuf| cli.canonicalize().with_context(|| format!("no --cli {cli:?}"));
        Ok(Self { folder, target, cli: args.cli.as_ref().map(find).transpose()? })
    }

    /// Runs in our folder, free of the caller's recorder settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (variable, _) in env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"RETRY_COVERAGE_") {
                command.env_remove(variable);
            }
        }
        command.current_dir(&self.folder).env("PWD", &self.folder);
        command
    }

    /// Runs Cargo in this package, and returns its standard output.
    pub fn cargo(&self, args: &[&str]) -> Result<Vec<u8>> {
        let mut command = Command::new(env!("CARGO"));
        command.args(args).current_dir(PACKAGE).env("CARGO_TARGET_DIR", &self.target);
        let output = command.stderr(Stdio::inherit()).output().context("cannot start Cargo")?;
        ensure!(output.status.success(), "`cargo {}` failed", args.join(" "));
        Ok(output.stdout)
    }

    /// Returns the folder that holds the binaries.
    pub fn build(&self, profile: Profile, binaries: &[&str]) -> Result<PathBuf> {
        let name = name(profile);
        let mut args = vec!["build", "--profile", &name];
        args.extend(binaries.iter().flat_map(|binary| ["--bin", binary]));
        self.cargo(&args)?;
        Ok(self.target.join(if profile == Profile::Dev { "debug" } else { &name }))
    }

    pub fn cli(&self) -> Result<PathBuf> {
        if let Some(cli) = &self.cli {
            return Ok(cli.clone());
        }
        self.cargo(&["build", "--release", "--manifest-path", "../../coverage-cli/Cargo.toml"])?;
        Ok(self.target.join("release/retry-coverage"))
    }
}

/// Whether `program --version` works.
pub fn is_installed(program: impl AsRef<Path>) -> bool {
    let output = Command::new(program.as_ref()).arg("--version").output();
    output.is_ok_and(|output| output.status.success())
}
