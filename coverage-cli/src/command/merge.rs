//! `merge`: join shards.

use std::path::PathBuf;

use anyhow::Result;

use crate::analysis::health::Health;
use crate::exit::Exit;
use crate::load::Inputs;
use crate::table;

/// Join the CSV files of several shards into one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  retry-coverage merge shards/*.csv -o out.csv")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The merged CSV. A name that ends in .gz is compressed
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let output = self.output.canonicalize().ok();
        let is_input = self.inputs.files.iter().any(|input| input.canonicalize().ok() == output);
        if !is_input {
            table::check_is_replaceable(&self.output)?;
        }
        let data = self.inputs.load()?;
        table::save(&data, &self.output)?;
        Health::of(&data.into()).tell();
        // Journals that are now in the output must not be found beside it and counted again.
        if is_input {
            super::run::remove_journals_beside(&self.output)?;
        }
        Ok(Exit::Fine)
    }
}
