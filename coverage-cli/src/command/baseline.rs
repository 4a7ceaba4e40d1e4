//! `baseline`: accept today's sites.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use retry_coverage::data::row::Status;
use retry_coverage::data::text::visible;

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::gate::baseline::Baseline;
use crate::gate::matching;
use crate::input::Inputs;
use crate::settings::Settings;
use crate::view::words::counted;
use crate::{console, files};

/// Accept today's sites, so that `check` fails only on new ones
#[derive(clap::Args)]
#[command(after_help = "Example:\n  retry-coverage baseline out.csv -o retry-baseline.toml")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The baseline. Reasons and comments in it are kept
    #[arg(short, long, value_name = "BASELINE")]
    output: PathBuf,
    /// Remove nothing: for a run of only some of the tests
    #[arg(long)]
    add: bool,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let data = self.inputs.load()?;
        let analysis = Analysis::new(&data, &self.options, settings)?;
        ensure!(
            analysis.health.is_complete(),
            "a baseline from incomplete data would miss sites; mend what the warnings name, and record again"
        );
        let baseline = Baseline::read_or_new(&self.output)?;
        let sites: Vec<_> = analysis.sites.iter().chain(&analysis.leaks).collect();
        let entries = matching::entries_for(&sites, &baseline.sites);

        // Under RETRY_COVERAGE_MIN_SIZE, a site that is not seen may only be small.
        let keeps_all = self.add || data.with_status(Status::Skipped).next().is_some();
        // Someone wrote the reasons, and `inject`'s entries, by hand.
        let is_written = |index: usize| {
            baseline.sites[index].reason.is_some()
                || baseline.sites[index].status == Status::Covered
        };
        let mut seen = vec![false; baseline.sites.len()];
        entries.iter().flatten().for_each(|&index| seen[index] = true);
        let (kept, removed): (Vec<_>, Vec<_>) = (0..seen.len())
            .filter(|&index| !seen[index])
            .partition(|&index| keeps_all || is_written(index));
        let added = entries.iter().filter(|entry| entry.is_none()).count();
        let today: Vec<_> = sites.into_iter().zip(entries).collect();
        files::write_text(&self.output, &baseline.rewritten(&today, &kept)?)?;
        console::print(&format!(
            "{} accepts {}: {added} added, {} removed, {} kept though not seen\n",
            visible(&self.output.to_string_lossy()),
            counted((today.len() + kept.len()) as u64, "site"),
            removed.len(),
            kept.len(),
        ))?;
        Ok(Exit::Fine)
    }
}
