//! `run`: record a command, and leave one fresh CSV.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use retry_coverage::format::limit::Limit;
use retry_coverage::format::{journal, variables};

use super::report;
use crate::analysis::health::Health;
use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::model::Run;
use crate::recording::{self, Method, Recording, variable};
use crate::run_folder::{RunFolder, is_locked};
use crate::settings::Settings;
use crate::view::listing::Listing;
use crate::words::counted;
use crate::{console, files, load, table, view};

/// Run a command with recording on, and leave one fresh, merged CSV
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage run --report -- cargo test
  retry-coverage run -- ctest --test-dir build
  retry-coverage run --limit 64MiB --exempt-tests -- cargo test
  retry-coverage run -o shard-1.csv -- cargo nextest run --partition count:1/4")]
pub struct Args {
    /// The CSV, which is replaced. A name that ends in .gz is compressed
    #[arg(short, long, value_name = "FILE", default_value = "out.csv", env = "RETRY_COVERAGE_OUT")]
    output: PathBuf,
    /// Also report on the CSV, as `report` does
    #[arg(long)]
    report: bool,
    /// Refuse the requests that would take a process's live bytes past this: 64MiB for each kind, or host=64MiB,device=1GiB
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_LIMIT")]
    limit: Option<Limit>,
    /// Leave what test code allocates out of the limit
    #[arg(long, env = "RETRY_COVERAGE_EXEMPT_TESTS", value_parser = clap::builder::BoolishValueParser::new())]
    exempt_tests: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    recording: recording::Flags,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        anyhow::ensure!(
            !self.output.is_dir(),
            "{} is a folder; give -o the name of a file",
            self.output.display()
        );
        table::check_is_replaceable(&self.output)?;
        let method = self.recording.prepare(settings)?;
        let mut recording = self.take_over_output(&method)?;
        let mut command = recording.watched_command(&self.command);
        command.envs(self.limit.map(|limit| (variable(variables::LIMIT), limit.to_string())));
        command.envs(self.exempt_tests.then_some((variable(variables::EXEMPT_TESTS), "1")));
        let outcome = recording.run_to_end(command)?;

        recording.keep(true);
        let rows = recording.collect()?;
        table::save(&rows, &self.output).with_context(|| {
            let (folder, csv) = (recording.folder.path().display(), self.output.display());
            format!(
                "the data stays in {folder}, and `retry-coverage merge {csv} -o {csv}` saves it"
            )
        })?;
        recording.keep(false);
        drop(recording);
        table::suggest_gzip(&self.output);
        let is_empty = rows.rows.is_empty();
        let mut data = Run::from(rows);
        let health = Health::of(&data);
        if is_empty {
            console::error(recording::no_recorder(&method));
        } else if self.report {
            self.options.cover([&mut data], settings)?;
            console::print("\n")?;
            report::show(
                &Analysis::new(&data, &self.options, settings)?,
                report::FOLDER.as_ref(),
                &Listing::default(),
            )?;
        } else {
            health.tell();
            if self.limit.is_some() {
                self.options.cover([&mut data], settings)?;
                self.tell_refusals(&data, settings)?;
            }
            let (runs, path) = (counted(health.processes, "program run"), self.output.display());
            console::note(format_args!(
                "recorded {runs} in {path}; `retry-coverage report {path}` shows the sites"
            ));
        }
        outcome.result()?;
        Ok(if is_empty || !health.is_complete() { Exit::BadData } else { Exit::Fine })
    }

    /// From here on, whatever happens, nothing of an earlier run can pass for this one's.
    fn take_over_output<'a>(&self, method: &'a Method) -> Result<Recording<'a>> {
        if let Some(earlier) = load::unsaved_run(&self.output) {
            ensure_ended(&earlier, &self.output)?;
            let _ = fs::remove_dir_all(earlier.path());
        }
        let is_file = self.output.metadata().ok().map(|it| it.is_file());
        let replace = || {
            let recording = Recording::in_folder(files::folder_of(&self.output), method)?;
            recording.make_self_contained()?;
            if is_file != Some(false) {
                table::placeholder::write(&self.output, recording.folder.path())?;
            }
            anyhow::Ok(recording)
        };
        // Emptying a file needs no room on the disk.
        let empty = |_: &_| _ = (is_file == Some(true)).then(|| fs::write(&self.output, ""));
        let recording = replace().inspect_err(empty)?;
        let remove = || journal::paths_beside(&self.output)?.iter().try_for_each(fs::remove_file);
        remove().with_context(|| {
            format!("cannot remove the old journals beside {}; delete them", self.output.display())
        })?;
        Ok(recording)
    }

    fn tell_refusals(&self, data: &Run, settings: &Settings) -> Result<()> {
        let analysis = console::without_warnings(|| Analysis::new(data, &self.options, settings))?;
        match view::limit::refusals(&analysis) {
            none if none.is_empty() => console::note("the limit refused nothing"),
            text => console::print_aside(&format!("\n{text}")),
        }
        Ok(())
    }
}

pub fn ensure_ended(run: &RunFolder, csv: &Path) -> Result<()> {
    anyhow::ensure!(
        !is_locked(run.path()),
        "another `retry-coverage run` is writing {}; wait for it, or give -o another name",
        csv.display()
    );
    Ok(())
}
