//! `diff`: what changed between two runs.

use std::path::PathBuf;

use anyhow::Result;
use retry_coverage::format::text::visible;

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::settings::{Factor, Settings};
use crate::view::{diff, flamegraphs};
use crate::{console, load};

/// List what is new, grown, shrunk or fixed as `check` would judge it, and draw a differential flamegraph
#[derive(clap::Args)]
#[command(after_help = "Example:\n  retry-coverage diff main.csv branch.csv")]
pub struct Args {
    /// The earlier run's CSV
    old: PathBuf,
    /// The later run's CSV
    new: PathBuf,
    /// The folder for the flamegraphs
    #[arg(short, long, value_name = "DIR", default_value = "retry-coverage-diff")]
    output: PathBuf,
    /// A site has grown if its high-water mark, bytes or largest allocation rose by more than this factor, and shrunk if it fell by that
    #[arg(long, value_name = "FACTOR", default_value = diff::GROWTH)]
    growth: Factor,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let (mut old, mut new) = (
            load::load(std::slice::from_ref(&self.old))?.into(),
            load::load(std::slice::from_ref(&self.new))?.into(),
        );
        self.options.cover([&mut old, &mut new], settings)?;
        let (old, new) = (
            Analysis::new(&old, &self.options, settings)?,
            Analysis::new(&new, &self.options, settings)?,
        );
        let changes = diff::changes(&old, &new, self.growth, settings.check)?;
        console::print(&changes.terminal())?;
        flamegraphs::write_diff(&old, &new, changes.is_in_doubt, &self.output)?;
        console::print(&format!(
            "Differential flamegraphs are in {}\n",
            visible(&self.output.to_string_lossy())
        ))?;
        // A site that one run missed would pass for fixed, or for new.
        Ok(if changes.is_in_doubt { Exit::BadData } else { Exit::Fine })
    }
}
