//! `report`: rank the sites and write the report's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use retry_coverage::data::text::visible;

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::inject::verdicts;
use crate::input::Inputs;
use crate::settings::Settings;
use crate::{console, view};

pub const FOLDER: &str = "retry-coverage-report";
pub const TOP: usize = 10;

/// Print the ranked sites, and write the report page, flamegraphs and summaries
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage report out.csv
  retry-coverage report out.csv --own 'datafusion*' --skip '*::buffer::*'
  retry-coverage report jvm.csv --own com.nvidia.spark")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The folder for the report's files
    #[arg(short, long, value_name = "DIR", default_value = FOLDER)]
    output: PathBuf,
    /// How many sites of each kind to print
    #[arg(long, value_name = "N", default_value_t = TOP)]
    top: usize,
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
        let data = self.inputs.load()?;
        let campaign = self.verdicts.load(&self.inputs.files)?;
        let analysis = Analysis { campaign, ..Analysis::new(&data, &self.options, settings)? };
        show(&analysis, &self.output, self.top)?;
        if self.github {
            view::github::add_to_summary(&view::markdown::summary(&analysis))?;
        }
        Ok(Exit::Fine)
    }
}

pub fn show(analysis: &Analysis<'_>, folder: &Path, top: usize) -> Result<()> {
    console::print(&view::terminal::report(analysis, top))?;
    view::write_all(analysis, folder)?;
    let page = folder.join("index.html");
    console::print(&format!(
        "Open {}; flamegraphs and speedscope files are beside it.\n",
        visible(&page.to_string_lossy())
    ))
}
