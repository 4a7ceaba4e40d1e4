//! Saving a dataset as a CSV, plain or compressed.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use retry_coverage::format::{is_gzip, row};

use super::dataset::Dataset;
use crate::words::size;
use crate::{console, files};

/// From this size on, a plain CSV is a burden to upload and to keep.
const LARGE: u64 = 20 << 20;

pub fn save(data: &Dataset, path: &Path) -> Result<()> {
    files::write(path, |out| {
        if !is_gzip(path) {
            return data.write_csv(out);
        }
        let mut out = GzEncoder::new(out, Compression::default());
        data.write_csv(&mut out).and_then(|()| out.try_finish())
    })
}

pub fn suggest_gzip(path: &Path) {
    if let bytes @ LARGE.. = path.metadata().map_or(0, |file| file.len())
        && !is_gzip(path)
    {
        console::note(format_args!(
            "{0} takes {1}; record to {0}.gz instead, and it will be a small fraction of that",
            path.display(),
            size(bytes)
        ));
    }
}

/// Whether a file is named like a CSV, is empty, or starts with our header.
pub fn looks_like_rows(path: &Path) -> bool {
    let plain = if is_gzip(path) { &path.with_extension("") } else { path };
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(16).read_to_end(&mut start));
    plain.extension() == Some("csv".as_ref())
        || read.is_ok() && row::header(row::Column::ALL).as_bytes().starts_with(&start)
}
