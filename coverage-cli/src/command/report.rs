//! `report`: rank the sites and write the report's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use retry_coverage::data::text::visible;

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::input::Inputs;
use crate::settings::Settings;
use crate::{console, view};

pub const FOLDER: &str = "retry-coverage-report";
pub const TOP: usize = 10;

/// Print the ranked sites, and write flamegraphs and summaries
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
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let data = self.inputs.load()?;
        show(&Analysis::new(&data, &self.options, settings)?, &self.output, self.top)?;
        Ok(Exit::Fine)
    }
}

pub fn show(analysis: &Analysis<'_>, folder: &Path, top: usize) -> Result<()> {
    console::print(&view::terminal::report(analysis, top))?;
    view::write_all(analysis, folder)?;
    let folder = folder.to_string_lossy();
    console::print(&format!(
        "Flamegraphs, speedscope files and summaries are in {}\n",
        visible(&folder)
    ))
}
