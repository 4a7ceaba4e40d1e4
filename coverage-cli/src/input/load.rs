//! Loading a dataset from CSV files and the journals that killed processes left beside them.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use flate2::read::MultiGzDecoder;
use retry_coverage::format::is_gzip;
use retry_coverage::format::journal::{self, Journal};
use retry_coverage::format::row::{Row, Status};
use retry_coverage::symbols;
use retry_coverage::symbols::Symbols;

use super::collector::Collector;
use super::csv::{self, Found, NOT_LINKED};
use super::dataset::Dataset;
use super::save::suggest_gzip;
use crate::console;

#[derive(clap::Args)]
pub struct Inputs {
    /// CSV files from test runs (.csv or .csv.gz), or - for standard input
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
    let (mut tables, mut journals, mut seen) = (Vec::new(), Vec::new(), Vec::new());
    for path in files {
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        if seen.contains(&identity) {
            console::warn(format_args!("{} is named twice, and is read once", path.display()));
        } else if path.extension() == Some("journal".as_ref()) {
            journals.push(path.clone());
        } else {
            let beside = journal::paths_beside(path).unwrap_or_default();
            journals.extend_from_slice(&beside);
            tables.push((path, beside));
        }
        seen.push(identity);
    }
    journals.sort();
    journals.dedup();
    let mut collector = Collector::default();
    for (path, beside) in tables {
        if let Some(lack) =
            read_csv(path, &journals, &mut collector)?.lack().filter(|_| beside.is_empty())
        {
            bail!(
                "{} {lack}, so nothing is known about coverage. Likely causes:\n\
                 - {NOT_LINKED}\n\
                 - the program is not edited: record it with `retry-coverage run -- cargo test`\n\
                 - the variable was not set: run `RETRY_COVERAGE_OUT={0} cargo test`\n\
                 - the tests could not write the file, and said so in a warning",
                path.display()
            );
        }
        suggest_gzip(path);
        if let Some(first) = beside.first() {
            console::note(format_args!(
                "also reading {} from processes that did not finish, such as {}; delete any that are from an earlier run",
                crate::words::counted(beside.len() as u64, "journal"),
                first.display()
            ));
        }
    }
    add_journals(&mut read_journals(&journals)?, &[], &mut collector)?;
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

/// Leaves out the rows of processes that have one of `journals`.
pub fn read_csv(path: &Path, journals: &[PathBuf], collector: &mut Collector) -> Result<Found> {
    if path == "-" {
        return csv::read(io::stdin().lock(), "standard input".as_ref(), journals, collector);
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
    let bytes = console::progress("reading", about.len()).wrap_read(file);
    if !is_gzip(path) || about.len() == 0 {
        return csv::read(bytes, path, journals, collector);
    }
    let mut text = Salvaged { whole: MultiGzDecoder::new(bytes), damage: None };
    match (csv::read(&mut text, path, journals, collector), text.damage) {
        (found, None) => found,
        (Ok(Found::Rows), Some(damage)) => {
            let name = path.file_name().unwrap_or_default().display();
            let message = format!(
                "{name} is damaged or cut short ({damage}), so its later rows are missing; record or copy it again"
            );
            collector.add(&Row::event(Status::Incomplete, message)).and(Ok(Found::Rows))
        }
        (_, Some(damage)) => bail!(
            "cannot read {} as gzip: {damage}; if it is plain text, take `.gz` off its name",
            path.display()
        ),
    }
}

/// Ends at the first error, so that the rows before it still count.
struct Salvaged<R> {
    whole: R,
    damage: Option<io::Error>,
}

impl<R: Read> Read for Salvaged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.damage.is_none() {
            match self.whole.read(buffer) {
                Err(error) if error.kind() != ErrorKind::Interrupted => self.damage = Some(error),
                outcome => return outcome,
            }
        }
        Ok(0)
    }
}

pub fn read_journals(paths: &[PathBuf]) -> Result<Vec<Journal>> {
    let read = |path: &PathBuf| {
        Journal::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    paths.iter().map(read).collect()
}

/// Resolves each binary once, however many processes ran it.
pub fn add_journals(
    journals: &mut [Journal],
    spares: &[PathBuf],
    collector: &mut Collector,
) -> Result<()> {
    let progress = console::progress("resolving symbols", 0);
    let symbols = Symbols::of(journals, spares, |done, all| {
        progress.set_length(all as u64);
        progress.set_position(done as u64);
    });
    journals.iter_mut().try_for_each(|journal| {
        symbols.name_tests(journal);
        symbols::rows(journal, &symbols).iter().try_for_each(|row| collector.add(row))
    })
}
