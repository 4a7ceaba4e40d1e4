//! Loading the recorder into programs that need not link it.

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result};
use retry_coverage::format::pools::Signature;
use retry_coverage::format::programs::Project;
use retry_coverage::format::run_record::{Cause, RunRecord};
use retry_coverage::format::{loading, variables};

use super::library::Library;
use super::variable;
use crate::exit::Exit;
use crate::project::checkout;

pub struct Preload {
    library: Library,
    /// What a program needs in order to load it.
    needs: loading::Library,
    pub(super) root: PathBuf,
    left_out: Vec<String>,
    pools: Vec<Signature>,
}

impl Preload {
    pub(super) fn new(left_out: Vec<String>, pools: Vec<Signature>) -> Result<Self> {
        let message = "preloading needs glibc; install retry-coverage-cli for a `-gnu` target, or link the library and pass --no-preload";
        let library = Library::new().ok_or_else(|| Exit::Usage.because(message.to_owned()))?;
        let library = library.context("cannot put the preload library in memory")?;
        let needs = loading::Library::at(CString::new(library.path())?.into());
        Ok(Self { library, needs, root: checkout::project_root()?, left_out, pools })
    }

    /// Has a command load the library, if its program can.
    pub fn apply(&self, command: &mut Command, record: &RunRecord) {
        let before = |first: &str, name| {
            Vec::from_iter(iter::once(first.into()).chain(env::var_os(name))).join(OsStr::new(":"))
        };
        if !self.count_first(command, record).is_some_and(Cause::is_harmful) {
            command.env("LD_PRELOAD", before(&self.library.path(), "LD_PRELOAD"));
        }
        command
            // AddressSanitizer would otherwise end its program for not being loaded first.
            .env("ASAN_OPTIONS", before("verify_asan_link_order=0", "ASAN_OPTIONS"))
            .env(variable(variables::PRELOAD), &self.root)
            .env(variable(variables::LEAVE_OUT), self.left_out.join("/"))
            .env(
                variable(variables::POOLS),
                Vec::from_iter(self.pools.iter().map(Signature::to_string)).join("/"),
            );
        // The process that finds one takes it back.
        for Signature { function, .. } in &self.pools {
            record.add(Cause::NoSuchFunction, function.as_bytes());
        }
    }

    /// Does for the first program what the library does for every later one.
    fn count_first(&self, command: &Command, record: &RunRecord) -> Option<Cause> {
        let start =
            self.needs.before(File::open(which::which(command.get_program()).ok()?).ok()?)?;
        let (cause, mut buffer) = (start.obstacle.unwrap_or(Cause::Unknown), [0; 4096]);
        let project = Project::new(self.root.clone(), &self.left_out.join("/"));
        if let Some(path) = start.real_path(&mut buffer).filter(|it| cause.matters(&project, it)) {
            record.add(cause, path.file_name()?.as_encoded_bytes());
        }
        Some(cause)
    }
}
