//! `check`: fail on sites that the baseline does not accept.

use std::path::PathBuf;

use anyhow::Result;
use retry_coverage::data::text::visible;

use crate::analysis::{Analysis, Options};
use crate::console;
use crate::exit::Exit;
use crate::gate::Outcome;
use crate::gate::baseline::Baseline;
use crate::gate::limits::Limits;
use crate::input::Inputs;
use crate::settings::Settings;
use crate::view::{gate, github, sarif};

/// Fail on uncovered sites that the baseline does not accept
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage check out.csv --baseline retry-baseline.toml
  retry-coverage check out.csv --baseline retry-baseline.toml --allow-below 1KiB --max-growth 2
  retry-coverage check out.csv --fail-under 80 --max-gap 16MiB")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The accepted sites. Without it, only --fail-under, --max-gap and --fail-on-leaks are checked
    #[arg(long, value_name = "BASELINE", required_unless_present_any = ["fail_under", "max_gap", "fail_on_leaks"])]
    baseline: Option<PathBuf>,
    /// Annotate the pull request, and add to the job's summary
    #[arg(long)]
    github: bool,
    /// Write the failing sites as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let accepted = self.baseline.as_deref().map(Baseline::accepted).transpose()?;
        let data = self.inputs.load()?;
        let analysis = Analysis::new(&data, &self.options, settings)?;
        let outcome = Outcome::of(&analysis, accepted.as_deref(), self.limits.or(settings.check));
        let accept = self.accepting_command();
        console::print(&gate::terminal(&analysis, &outcome, &accept))?;
        if self.github {
            console::print(&github::annotations(&outcome))?;
            github::add_to_summary(&gate::summary(&analysis, &outcome, &accept))?;
        }
        if let Some(path) = &self.sarif {
            sarif::write(
                &analysis,
                outcome.findings.iter().map(|finding| finding.site),
                "error",
                path,
            )?;
        }
        Ok(match outcome {
            _ if outcome.is_undecided(&analysis) => Exit::BadData,
            _ if outcome.failed() => Exit::GateFailed,
            _ => Exit::Fine,
        })
    }

    fn accepting_command(&self) -> String {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let mut words = vec!["retry-coverage".to_owned(), "baseline".into(), "--add".into()];
        words.extend(self.inputs.files.iter().map(text));
        words.extend([
            "-o".into(),
            self.baseline.as_ref().map_or("retry-baseline.toml".into(), text),
        ]);
        words.extend(self.options.flags(&Settings::default()));
        visible(&shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()).into_owned()
    }
}
