//! The flags that say how to record.

use anyhow::Result;

use super::library::Library;
use super::preload::Preload;
use crate::exit::Exit;
use crate::settings::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct Flags {
    /// Record programs that do not link retry-coverage, and the memory of C and C++
    #[arg(long, env = "RETRY_COVERAGE_PRELOAD", value_parser = clap::builder::BoolishValueParser::new())]
    preload: bool,
    /// The file name of a program or a test binary that need not be recorded
    #[arg(long, value_name = "NAME", env = "RETRY_COVERAGE_LEAVE_OUT")]
    leave_out: Vec<String>,
}

/// How to record.
pub struct Method {
    pub preload: Option<Preload>,
    /// For programs that link an unoptimised recorder. They do without it if they must.
    pub(super) lent: Option<Library>,
    pub(super) left_out: Vec<String>,
}

impl Method {
    /// For a command that must record the same programs.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let left_out = self.left_out.iter().map(|name| format!("--leave-out={name}"));
        let all = std::iter::once("--preload".to_owned()).chain(left_out);
        all.filter(|_| self.preload.is_some())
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
        let preload = (self.preload || settings.preload).then(|| Preload::new(left_out.clone()));
        let lent = preload.is_none().then(Library::new).flatten().and_then(Result::ok);
        Ok(Method { preload: preload.transpose()?, lent, left_out: left_out.clone() })
    }
}
