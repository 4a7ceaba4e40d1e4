//! The flags that say how to record.

use std::collections::BTreeSet;

use anyhow::Result;

use super::library::IS_CARRIED;
use super::preload::Preload;
use crate::exit::Exit;
use crate::settings::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct Flags {
    /// Record every program, whether or not it links retry-coverage. This is the default
    #[arg(long, env = "RETRY_COVERAGE_PRELOAD", value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    preload: Option<bool>,
    /// Record only the programs that link retry-coverage, and not the memory of C and C++
    #[arg(long, overrides_with = "preload")]
    no_preload: bool,
    /// The file name of a program or a test binary that need not be recorded
    #[arg(long, value_name = "NAME", env = "RETRY_COVERAGE_LEAVE_OUT")]
    leave_out: Vec<String>,
}

/// How to record.
pub struct Method {
    pub preload: Option<Preload>,
    pub(super) left_out: Vec<String>,
}

impl Method {
    /// For a command that must record the same programs.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let left_out = self.left_out.iter().map(|name| format!("--leave-out={name}"));
        self.preload.is_none().then(|| "--no-preload".to_owned()).into_iter().chain(left_out)
    }
}

impl Flags {
    pub fn prepare(&self, settings: &Settings) -> Result<Method> {
        let left_out =
            if self.leave_out.is_empty() { &settings.leave_out } else { &self.leave_out };
        if let Some(path) = left_out.iter().find(|name| name.contains('/')) {
            let message = format!("--leave-out {path:?} is a path; give the file's name alone");
            return Err(Exit::Usage.because(message));
        }
        let is_wanted = !self.no_preload && self.preload.or(settings.preload).unwrap_or(IS_CARRIED);
        let pools = Vec::from_iter(settings.allocator.iter().flat_map(|it| it.0.clone()));
        if !(pools.is_empty() || is_wanted && retry_coverage::format::allocators::CAN_PATCH) {
            let message = "[[allocator]] in the settings needs preloading, on x86-64 or aarch64; elsewhere, remove it and have the pool call `record_alloc`";
            return Err(Exit::Usage.because(message.to_owned()));
        }
        let mut names = BTreeSet::new();
        if let Some(twice) = pools.iter().map(|it| &it.function).find(|&it| !names.insert(it)) {
            let message = format!("[[allocator]] names {twice} twice; describe each function once");
            return Err(Exit::Usage.because(message));
        }
        let preload = is_wanted.then(|| Preload::new(left_out.clone(), pools)).transpose()?;
        Ok(Method { preload, left_out: left_out.clone() })
    }
}
