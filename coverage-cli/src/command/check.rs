//! `check`: fail on uncovered allocations that are new.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::gate::Outcome;
use crate::gate::baseline::Baseline;
use crate::gate::edits::Edits;
use crate::gate::source::Source;
use crate::model::Run;
use crate::project::checkout::Checkout;
use crate::project::history::Commit;
use crate::recording::revision::BothSides;
use crate::settings::{Limits, Settings};
use crate::view::gate::WaysOut;
use crate::view::{gate, github, sarif};
use crate::{console, load, recording};

const DEFAULT_BASELINE: &str = "retry-baseline.toml";

/// Fail on uncovered allocations that are new since a Git revision or a baseline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage check --since origin/main -- cargo test
  retry-coverage check out.csv --baseline retry-baseline.toml
  retry-coverage check out.csv --fail-under 80 --max-gap 16MiB
  retry-coverage check out.csv --fail-on-aborts")]
pub struct Args {
    /// CSV files from test runs (.csv or .csv.gz), or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "command")]
    files: Vec<PathBuf>,
    /// With --since and no FILE, the command to record at that revision and in the work tree
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// The accepted sites, as `baseline` writes them
    #[arg(long, value_name = "BASELINE")]
    baseline: Option<PathBuf>,
    /// Compare with this Git revision: its run of CMD, or for a FILE only its source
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
    recording: recording::Flags,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(mut self, settings: &Settings) -> Result<Exit> {
        let limits = self.limits.or(settings.check);
        if self.baseline.is_none() && self.since.is_none() && !limits.stand_alone() {
            return Err(Exit::Usage.because(
                "there is nothing to check; give --baseline, --since, or one of --fail-under, --max-gap, --fail-on-leaks and --fail-on-aborts",
            ));
        }
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        // Words after `--` may also be files, whose names start with a dash.
        let is_csv = |word: &OsString| {
            word == "-"
                || [".csv", ".gz", ".journal"]
                    .iter()
                    .any(|end| word.to_string_lossy().ends_with(end))
        };
        if self.since.is_none()
            || !self.files.is_empty()
            || self.command.first().is_some_and(is_csv)
        {
            self.files.extend(self.command.drain(..).map(PathBuf::from));
        }
        let (mut earlier, mut commit) = (None, None);
        if let Some(revision) = self.since.as_ref().filter(|_| !self.command.is_empty()) {
            let commit = commit.insert(Commit::fork_point(".".as_ref(), revision)?);
            let method = self.recording.prepare(settings)?;
            let sides = BothSides::new(commit, &self.command, &method)?;
            self.files = vec![sides.work_tree()?];
            earlier = Some(sides.earlier()?);
        }
        let mut data = Run::from(load::load(&self.files)?);
        self.options.cover([&mut data].into_iter().chain(&mut earlier), settings)?;
        let analysis = Analysis::new(&data, &self.options, settings)?;
        let stored = baseline
            .as_ref()
            .zip(self.baseline.as_ref())
            .map(|(it, path)| it.edits(path, &analysis));
        let stored = stored.transpose()?;
        let stored = baseline.as_ref().zip(stored.as_ref());
        let measured = earlier.as_ref().map(|run| {
            let old = console::without_warnings(|| Analysis::new(run, &self.options, settings))?;
            anyhow::Ok(Baseline::of(&old, Source::of(&old).as_ref()))
        });
        let measured = measured.transpose()?;
        let mut outcome = match measured.as_ref().zip(commit.as_ref()) {
            Some((before, commit)) => {
                let mut outcome = Outcome::of(
                    &analysis,
                    Some((before, &Edits::since(commit, &analysis)?)),
                    None,
                    limits,
                );
                // The same command ran on both sides, so whatever no longer runs was removed.
                (outcome.waived, outcome.hidden) = (std::mem::take(&mut outcome.lacks), None);
                stored
                    .inspect(|_| outcome.keep_only(&Outcome::of(&analysis, stored, None, limits)));
                outcome
            }
            None => Outcome::of(&analysis, stored, self.hunks(&analysis)?.as_ref(), limits),
        };
        if self.partial {
            outcome.allow_partial();
        }
        let ways = WaysOut {
            accept: self.baseline_command("--partial", settings),
            has_hunks: self.since.is_some() && measured.is_none(),
            flag: self.baseline.is_none().then(|| format!("`--baseline {DEFAULT_BASELINE}`")),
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

    fn hunks(&self, analysis: &Analysis<'_>) -> Result<Option<Edits>> {
        let sites = || analysis.sites.iter().chain(&analysis.aborts);
        let Some(revision) = &self.since else { return Ok(None) };
        ensure!(
            sites().next().is_none() || sites().any(|site| site.line().is_some()),
            "--since needs line numbers, and this run has none; set `debug = \"line-tables-only\"` in the Cargo profile"
        );
        let checkout = match Checkout::of(&analysis.frames) {
            None if sites().next().is_none() => return Ok(Some(Edits::unknown(analysis))),
            found => found.context("--since needs the source of this run's sites, and none of it is here; run it in the project")?,
        };
        Edits::since(&Commit::fork_point(checkout.root(), revision)?, analysis).map(Some)
    }

    fn baseline_command(&self, flag: &str, settings: &Settings) -> String {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let mut words = vec!["retry-coverage".to_owned(), "baseline".into()];
        words.extend((!flag.is_empty()).then(|| flag.into()));
        words.extend(self.files.iter().map(text));
        words.extend(["-o".into(), self.baseline.as_ref().map_or(DEFAULT_BASELINE.into(), text)]);
        words.extend(self.options.flags(settings));
        crate::words::shell(words)
    }
}
