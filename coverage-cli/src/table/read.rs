//! Opening a CSV: a file or standard input, plain or compressed.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use flate2::read::MultiGzDecoder;
use retry_coverage::format::is_gzip;
use retry_coverage::format::row::{Row, Status};

use super::collector::Collector;
use super::csv::{self, Found};
use crate::console;

/// A smaller file gets no progress bar.
const QUICK: u64 = 64 << 10;
/// A recording expands about 40 times, and gzip can do a thousand.
const MOST_EXPANSION: u64 = 200;
const ALWAYS_EXPANDED: u64 = 256 << 20;

/// Leaves out the rows of processes that have one of `journals`.
pub fn read_csv(path: &Path, journals: &[PathBuf], collector: &mut Collector) -> Result<Found> {
    if path == "-" {
        return csv::read(io::stdin(), "standard input".as_ref(), journals, collector);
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
    let progress = match about.len() {
        ..QUICK => indicatif::ProgressBar::hidden(),
        length => console::progress("reading", length),
    };
    let bytes = progress.wrap_read(file);
    if !is_gzip(path) || about.len() == 0 {
        return csv::read(bytes, path, journals, collector);
    }
    let most = about.len().saturating_mul(MOST_EXPANSION).max(ALWAYS_EXPANDED);
    let mut text = Salvaged { whole: MultiGzDecoder::new(bytes).take(most), damage: None };
    match (csv::read(&mut text, path, journals, collector), text.damage) {
        _ if text.whole.limit() == 0 => bail!(
            "{0} expands to more than {MOST_EXPANSION} times its size, which is the limit; if you trust it, pipe `gzip -dc {0}` to this command, and name the file `-`",
            path.display()
        ),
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
