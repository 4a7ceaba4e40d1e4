//! Saving a table as a CSV, plain or compressed.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use retry_coverage::format::{is_gzip, row};

use super::merged::Table;
use crate::exit::Exit;
use crate::words::size;
use crate::{console, files};

/// From this size on, a plain CSV is a burden to upload and to keep.
const LARGE: u64 = 20 << 20;

pub fn save(data: &Table, path: &Path) -> Result<()> {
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

/// Only a file that is named like a CSV, is empty, or starts with our header may be replaced.
pub fn check_is_replaceable(path: &Path) -> Result<()> {
    let plain = if is_gzip(path) { &path.with_extension("") } else { path };
    let starts_like_ours = || {
        let (file, mut start) = (File::open(path)?, Vec::new());
        let text: Box<dyn Read> =
            if is_gzip(path) { Box::new(GzDecoder::new(file)) } else { Box::new(file) };
        text.take(15).read_to_end(&mut start)?;
        io::Result::Ok(row::header(row::Column::ALL).as_bytes().starts_with(&start))
    };
    let has_content = path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    if has_content
        && plain.extension() != Some("csv".as_ref())
        && !starts_like_ours().unwrap_or(false)
    {
        let name = path.display();
        return Err(Exit::Usage.because(format!(
            "{name} is not a CSV of ours, and would be replaced; give -o another name"
        )));
    }
    Ok(())
}
