//! Loading a judged table from CSV files and the journals that killed processes left beside them.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, bail, ensure};
use retry_coverage::format::journal;

use crate::console;
use crate::judge::{self, Resolved};
use crate::run_folder::{PREFIX, RunFolder, read_journals};
use crate::table::{Collector, Found, NOT_LINKED, Table, placeholder, read_csv, suggest_gzip};

#[derive(clap::Args)]
pub struct Inputs {
    /// CSV files from test runs (.csv or .csv.gz), or - for standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl Inputs {
    pub fn load(&self) -> Result<Table> {
        load(&self.files)
    }
}

pub fn load(files: &[PathBuf]) -> Result<Table> {
    load_with(files, |path| journal::paths_beside(path).unwrap_or_default())
}

/// The folder of a run that has not saved this CSV, if it is still there.
pub fn unsaved_run(csv: &Path) -> Option<RunFolder> {
    let is_ours = |it: &PathBuf| {
        it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    };
    RunFolder::open(&placeholder::folder_of(csv).filter(is_ours)?).ok()
}

/// Every file must hold data: a shard that recorded nothing would make the rest look cleaner.
/// `journals_of` gives the journals to read with a CSV.
pub fn load_with(files: &[PathBuf], journals_of: impl Fn(&Path) -> Vec<PathBuf>) -> Result<Table> {
    let (mut tables, mut journals, mut seen) = (Vec::new(), Vec::new(), Vec::new());
    let mut collector = Collector::default();
    for path in files {
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        if seen.contains(&identity) {
            console::warn(format_args!("{} is named twice, and is read once", path.display()));
        } else if path.extension() == Some("journal".as_ref()) {
            journals.push(path.clone());
        } else if let Some(run) = unsaved_run(path) {
            console::note(format_args!(
                "{} was not saved, so its run's data is read from {}",
                path.display(),
                run.path().display()
            ));
            ensure!(run.add_rows(&mut collector, &[])?, "that run recorded nothing; record again");
        } else {
            let beside = journals_of(path);
            journals.extend_from_slice(&beside);
            tables.push((path, beside));
        }
        seen.push(identity);
    }
    journals.sort();
    journals.dedup();
    for (path, beside) in tables {
        if let Some(lack) =
            lack(read_csv(path, &journals, &mut collector)?).filter(|_| beside.is_empty())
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
                "also reading {} from processes that did not write their rows, such as {}; delete any that are from an earlier run",
                crate::words::counted(beside.len() as u64, "journal"),
                first.display()
            ));
        }
    }
    // A journal's name has the time at which its process started.
    let started = |path: &PathBuf| journal::process_of(path)?.1.try_into().ok();
    let ran =
        journals.iter().filter_map(started).min().map(|it| UNIX_EPOCH + Duration::from_nanos(it));
    Resolved::new(read_journals(&journals)?, &[], ran).add_rows(&mut collector)?;
    judge::finish(collector)
}

fn lack(found: Found) -> Option<&'static str> {
    match found {
        Found::NoFile => Some("does not exist"),
        Found::NoRows => Some("has no rows"),
        Found::Rows => None,
    }
}
