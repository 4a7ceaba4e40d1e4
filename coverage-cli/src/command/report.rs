//! `report`: rank the sites and write the report's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use retry_coverage::format::text::visible;

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::load::Inputs;
use crate::settings::Settings;
use crate::verdicts;
use crate::view::listing::Listing;
use crate::{console, view};

pub const FOLDER: &str = "retry-coverage-report";

/// Print the ranked sites, and write the report page, flamegraphs and summaries
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage report out.csv
  retry-coverage report out.csv --on-failure aborts
  retry-coverage report out.csv --own 'datafusion*' --skip '*::buffer::*'
  retry-coverage report jvm.csv --own com.nvidia.spark")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The folder for the report's files
    #[arg(short, long, value_name = "DIR", default_value = FOLDER)]
    output: PathBuf,
    #[command(flatten)]
    listing: Listing,
    /// Add the summary to that of the GitHub Actions job
    #[arg(long)]
    github: bool,
    #[command(flatten)]
    verdicts: verdicts::Files,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let data = self.options.load(&self.inputs, settings)?;
        let proofs = self.verdicts.load(&self.inputs.files)?;
        let analysis = Analysis::with_verdicts(&data, &self.options, settings, proofs)?;
        show(&analysis, &self.output, &self.listing)?;
        if self.github {
            view::github::add_to_summary(&view::markdown::summary(&analysis, &self.listing))?;
        }
        // Freeing each of a million stacks would only delay the exit.
        std::mem::forget(analysis);
        std::mem::forget(data);
        Ok(Exit::Fine)
    }
}

pub fn show(analysis: &Analysis<'_>, folder: &Path, listing: &Listing) -> Result<()> {
    console::print(&view::terminal::report(analysis, listing))?;
    view::write_all(analysis, listing, None, folder)?;
    let page = folder.join("index.html");
    console::print(&format!(
        "Open {}; flamegraphs and speedscope files are beside it.\n",
        visible(&page.to_string_lossy())
    ))
}
