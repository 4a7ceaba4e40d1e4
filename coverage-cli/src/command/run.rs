//! `run`: record a command, and leave one fresh CSV.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use retry_coverage::data::journal;

use super::report;
use crate::analysis::health::Health;
use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::recording::{self, Recording};
use crate::settings::Settings;
use crate::view::words::counted;
use crate::{console, files, input};

/// Run a command with recording on, and leave one fresh, merged CSV
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage run -- cargo test
  retry-coverage run -o shard-1.csv -- cargo nextest run --partition count:1/4")]
pub struct Args {
    /// The CSV, which is replaced
    #[arg(short, long, value_name = "FILE", default_value = "out.csv", env = "RETRY_COVERAGE_OUT")]
    output: PathBuf,
    /// Also report on the CSV, as `report` does
    #[arg(long)]
    report: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        anyhow::ensure!(
            !self.output.is_dir(),
            "{} is a folder; give -o the name of a file",
            self.output.display()
        );
        let is_other_file = self.output.is_file()
            && self.output.extension() != Some("csv".as_ref())
            && !input::looks_like_rows(&self.output);
        if is_other_file {
            return Err(Exit::Usage.because(format!(
                "{} is not a CSV of ours, and would be replaced; give -o another name",
                self.output.display()
            )));
        }
        let recording = Recording::in_folder(files::folder_of(&self.output))?;
        let status = recording::run_to_end(&mut recording.command(&self.command))?;
        let data = recording.collect(status.success())?;

        // Even with no rows: an earlier run's CSV must not pass for this one's.
        if let Err(error) = files::write(&self.output, |out| data.write_csv(out)) {
            return Err(
                error.context(format!("the recorded data stays in {}", recording.keep().display()))
            );
        }
        remove_journals_beside(&self.output)?;
        let health = Health::of(&data);
        if data.entries.is_empty() {
            console::error(recording::NO_RECORDER);
        } else if self.report {
            console::print("\n")?;
            report::show(
                &Analysis::new(&data, &Options::default(), settings)?,
                report::FOLDER.as_ref(),
                report::TOP,
            )?;
        } else {
            health.tell();
            let (runs, path) = (counted(health.processes, "program run"), self.output.display());
            console::note(format_args!(
                "recorded {runs} in {path}; `retry-coverage report {path}` shows the sites"
            ));
        }
        if !status.success() {
            return Err(Exit::CommandFailed.because(format!("the command failed ({status})")));
        }
        Ok(if data.entries.is_empty() || !health.is_complete() {
            Exit::BadData
        } else {
            Exit::Fine
        })
    }
}

pub fn remove_journals_beside(csv: &Path) -> Result<()> {
    let remove = || journal::paths_beside(csv)?.iter().try_for_each(std::fs::remove_file);
    remove().with_context(|| {
        format!("cannot remove the old journals beside {}; delete them", csv.display())
    })
}
