//! Loading a dataset from CSV files and the journals that killed processes left beside them.

mod fields;
mod rows;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use retry_coverage::data::journal::{self, Journal};
use retry_coverage::data::journal_rows;
use retry_coverage::data::symbols::Symbols;

use crate::console;
use crate::dataset::{Collector, Dataset};
pub use rows::{Found, NOT_LINKED};

#[derive(clap::Args)]
pub struct Inputs {
    /// CSV files from test runs, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl Inputs {
    pub fn load(&self) -> Result<Dataset> {
        load(&self.files)
    }
}

/// Every file must hold data: a shard that recorded nothing would make the rest look cleaner.
pub fn load(files: &[PathBuf]) -> Result<Dataset> {
    let (mut collector, mut journals, mut seen) = (Collector::default(), Vec::new(), Vec::new());
    for path in files {
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        if seen.contains(&identity) {
            console::warn(format_args!("{} is named twice, and is read once", path.display()));
            continue;
        }
        seen.push(identity);
        if path.extension() == Some("journal".as_ref()) {
            journals.push(path.clone());
            continue;
        }
        let beside = journal::paths_beside(path).unwrap_or_default();
        if let Some(lack) = read_csv(path, &mut collector)?.lack().filter(|_| beside.is_empty()) {
            bail!(
                "{} {lack}, so nothing is known about coverage. Likely causes:\n\
                 - {NOT_LINKED}\n\
                 - the variable was not set: run `RETRY_COVERAGE_OUT={0} cargo test`\n\
                 - the tests could not write the file, and said so in a warning",
                path.display()
            );
        }
        if let Some(first) = beside.first() {
            console::note(format_args!(
                "also reading {} from processes that did not finish, such as {}; delete any that are from an earlier run",
                crate::view::words::counted(beside.len() as u64, "journal"),
                first.display()
            ));
        }
        journals.extend(beside);
    }
    journals.sort();
    journals.dedup();
    read_journals(&journals, &mut collector)?;
    Ok(collector.finish())
}

impl Found {
    fn lack(self) -> Option<&'static str> {
        match self {
            Self::NoFile => Some("does not exist"),
            Self::NoRows => Some("has no rows"),
            Self::Rows => None,
        }
    }
}

pub fn read_csv(path: &Path, collector: &mut Collector) -> Result<Found> {
    if path == "-" {
        return rows::read(io::stdin().lock(), "standard input".as_ref(), collector);
    }
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::NoFile),
        opened => opened
            .with_context(|| format!("cannot open {}; check its permissions", path.display()))?,
    };
    let about = file.metadata()?;
    if about.is_dir() {
        return Err(anyhow!("{} is a folder; name the CSV files in it", path.display()));
    }
    rows::read(console::progress("reading", about.len()).wrap_read(file), path, collector)
}

/// Resolves each binary once, however many processes ran it.
pub fn read_journals(paths: &[PathBuf], collector: &mut Collector) -> Result<()> {
    let read = |path: &PathBuf| {
        Journal::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let journals = paths.iter().map(read).collect::<Result<Vec<_>>>()?;
    let progress = console::progress("resolving symbols", 0);
    let symbols = Symbols::of(&journals, &[], |done, all| {
        progress.set_length(all as u64);
        progress.set_position(done as u64);
    });
    journals.iter().try_for_each(|journal| {
        journal_rows::rows(journal, &symbols).iter().try_for_each(|row| collector.add(row))
    })
}

/// Whether a file is empty or starts with our header.
pub fn looks_like_rows(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
    read.is_ok() && retry_coverage::data::row::header().as_bytes().starts_with(&start)
}
