//! `merge`: join shards.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use retry_coverage::format::{append, journal};

use crate::analysis::health::Health;
use crate::exit::Exit;
use crate::load::{self, Inputs};
use crate::run_folder::is_locked;
use crate::table::{self, Table};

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
        let is_output = |path: &Path| path.canonicalize().ok() == output;
        let in_place = self.inputs.files.iter().find(|input| is_output(input));
        let Some(csv) = in_place else {
            table::check_is_replaceable(&self.output)?;
            return self.save(self.inputs.load()?);
        };
        // A process that ends meanwhile waits to append its rows, and then finds the new file.
        let _lock = csv.is_file().then(|| append::open_locked(csv)).transpose();
        let _lock = _lock.with_context(|| format!("cannot lock {}", csv.display()))?;
        let unsaved = load::unsaved_run(csv);
        unsaved.iter().try_for_each(|run| super::run::ensure_ended(run, csv))?;
        // A live process's journal stays, and every reader takes it with the new file.
        let mut ended = journal::paths_beside(csv).unwrap_or_default();
        ended.retain(|path| !is_locked(path));
        let exit = self.save(load::load_with(&self.inputs.files, |path| match path == csv {
            true => ended.clone(),
            false => journal::paths_beside(path).unwrap_or_default(),
        })?)?;
        // What is now in the output must not be found beside it and counted again.
        ended.iter().try_for_each(fs::remove_file).with_context(|| {
            format!("cannot remove the journals that are now in {}; delete them", csv.display())
        })?;
        unsaved.map(|run| fs::remove_dir_all(run.path()));
        Ok(exit)
    }

    fn save(&self, data: Table) -> Result<Exit> {
        table::save(&data, &self.output)?;
        Health::of(&data.into()).tell();
        Ok(Exit::Fine)
    }
}
