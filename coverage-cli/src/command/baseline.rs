//! `baseline`: accept today's sites.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use retry_coverage::format::text::visible;

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::gate::Outcome;
use crate::gate::baseline::Baseline;
use crate::gate::rewrite::{Rewritten, rewrite};
use crate::load::Inputs;
use crate::settings::{Limits, Settings};
use crate::words::counted;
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
    partial: bool,
    /// Accept that programs, tests or a kind of memory which the baseline saw are gone for good
    #[arg(long, conflicts_with = "partial")]
    prune: bool,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let data = self.options.load(&self.inputs, settings)?;
        let analysis = Analysis::new(&data, &self.options, settings)?;
        ensure!(
            analysis.health.is_complete(),
            "a baseline from incomplete data would miss sites; fix what the warnings name, and record again"
        );
        let real = self.output.canonicalize().unwrap_or_else(|_| self.output.clone());
        let _lock = files::lock_folder(files::folder_of(&real))?;
        let baseline = Baseline::read_or_new(&self.output)?;
        let edits = baseline.edits(&self.output, &analysis)?;
        let Outcome { objections, lacks, .. } =
            Outcome::of(&analysis, Some((&baseline, &edits)), None, Limits::default());
        let could_lose =
            !self.partial && (!baseline.sites.is_empty() || !baseline.suite.kinds.is_empty());
        let name = self.output.display();
        ensure!(
            !could_lose || objections.is_empty(),
            "{name} is unchanged, because {}. To start again from nothing, delete the file",
            objections.join(", and ")
        );
        ensure!(
            !could_lose || self.prune || lacks.is_empty(),
            "{name} is unchanged, because {}.\nIf this run is only a part of the suite, add --partial. If they are gone for good, add --prune",
            lacks.join(", and ")
        );
        objections.iter().for_each(console::warn);

        // Under RETRY_COVERAGE_MIN_SIZE, a site that is not seen may only be small.
        let keeps_all = self.partial || !self.prune && !data.skipped.is_empty();
        let Rewritten { text, sites, added, removed, kept } =
            rewrite(&baseline, &analysis, &edits, keeps_all)?;
        files::write_text(&self.output, &text)?;
        console::print(&format!(
            "{} accepts {}: {added} added, {removed} removed, {kept} kept though not seen\n",
            visible(&self.output.to_string_lossy()),
            counted(sites as u64, "site"),
        ))?;
        Ok(Exit::Fine)
    }
}
