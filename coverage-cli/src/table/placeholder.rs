//! What a run's CSV holds until the run has saved it, so that no earlier data can stand in for it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use retry_coverage::format::row::{Row, Status};

use super::{Collector, read_csv, save};
use crate::files;

const UNSAVED: &str = "the run that writes this file could not start, was killed, or has not saved it yet; record again";
const MOST_BYTES: u64 = 1024;

/// `folder` lies beside the CSV, and holds the run's data meanwhile.
pub fn write(csv: &Path, folder: &Path) -> Result<()> {
    let (mut collector, name) = (Collector::default(), folder.file_name().unwrap_or_default());
    collector
        .add(&Row { label: &name.to_string_lossy(), ..Row::event(Status::Incomplete, UNSAVED) })?;
    save(&collector.finish(|_, _| Vec::new())?, csv)
}

/// The folder that a CSV names, if it is a placeholder.
pub fn folder_of(csv: &Path) -> Option<PathBuf> {
    csv.metadata().ok().filter(|it| it.is_file() && it.len() < MOST_BYTES)?;
    let mut collector = Collector::default();
    read_csv(csv, &[], &mut collector).ok()?;
    let [row] = &collector.finish(|_, _| Vec::new()).ok()?.rows[..] else { return None };
    let name =
        Path::new(&*row.label).file_name().filter(|_| row.status == Ok(Status::Incomplete))?;
    Some(files::folder_of(csv).join(name))
}
