//! `check`: fail on uncovered allocations that are new.

use std::path::PathBuf;

use anyhow::Result;
use retry_coverage::format::text::visible;

use crate::analysis::{Analysis, Options};
use crate::console;
use crate::exit::Exit;
use crate::gate::Outcome;
use crate::gate::baseline::Baseline;
use crate::gate::since::NewLines;
use crate::load::Inputs;
use crate::settings::Limits;
use crate::settings::Settings;
use crate::view::gate::WaysOut;
use crate::view::{gate, github, sarif};

/// Fail on uncovered allocations that are new since a baseline or a Git revision
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage check out.csv --baseline retry-baseline.toml
  retry-coverage check out.csv --since origin/main
  retry-coverage check out.csv --fail-under 80 --max-gap 16MiB
  retry-coverage check out.csv --fail-on-aborts")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The accepted sites, as `baseline` writes them
    #[arg(long, value_name = "BASELINE")]
    baseline: Option<PathBuf>,
    /// Fail on uncovered allocations at lines that were added since this Git revision
    #[arg(long, value_name = "REV")]
    since: Option<String>,
    /// Give a verdict though the run is only a part of the suite
    #[arg(long)]
    partial: bool,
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
        let limits = self.limits.or(settings.check);
        if self.baseline.is_none() && self.since.is_none() && !limits.stand_alone() {
            return Err(Exit::Usage.because(
                "there is nothing to check; give --baseline, --since, or one of --fail-under, --max-gap, --fail-on-leaks and --fail-on-aborts",
            ));
        }
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        let data = self.options.load(&self.inputs, settings)?;
        let analysis = Analysis::new(&data, &self.options, settings)?;
        let new_lines =
            self.since.as_ref().map(|since| NewLines::since(since, &analysis)).transpose()?;
        let mut outcome = Outcome::of(&analysis, baseline.as_ref(), new_lines.as_ref(), limits);
        if self.partial {
            outcome.allow_partial();
        }
        let ways = WaysOut {
            accept: self.baseline_command("--partial", settings),
            has_since: self.since.is_some(),
            renew: self.baseline_command("", settings),
            prune: self.baseline_command("--prune", settings),
        };
        console::print(&gate::terminal(&analysis, &outcome, &ways))?;
        if self.github {
            console::print(&github::annotations(&analysis, &outcome))?;
            github::add_to_summary(&gate::summary(&analysis, &outcome, &ways))?;
        }
        if let Some(path) = &self.sarif {
            let results =
                outcome.findings.iter().map(|finding| (finding.site, finding.part.clone()));
            let unknown = gate::unknown(&outcome);
            let doubts = outcome.missing().chain(&outcome.thresholds.unanswered);
            let doubts = Vec::from_iter(doubts.chain(&unknown));
            sarif::write(&analysis, results, "error", &doubts, path)?;
        }
        Ok(match outcome {
            _ if outcome.is_undecided() => Exit::BadData,
            _ if outcome.failed() => Exit::GateFailed,
            _ => Exit::Fine,
        })
    }

    fn baseline_command(&self, flag: &str, settings: &Settings) -> String {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let mut words = vec!["retry-coverage".to_owned(), "baseline".into()];
        words.extend((!flag.is_empty()).then(|| flag.into()));
        words.extend(self.inputs.files.iter().map(text));
        words.extend([
            "-o".into(),
            self.baseline.as_ref().map_or("retry-baseline.toml".into(), text),
        ]);
        words.extend(self.options.flags(settings));
        visible(&shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()).into_owned()
    }
}
