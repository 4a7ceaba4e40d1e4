//! Adding one process's rows to the CSV that all processes share.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::is_gzip;
use super::row::{self, Column, Row};

/// How long an exiting process waits for the lock before it leaves its journal instead.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// Appends all of its rows, or none: if the write did not end, dropping this takes it back.
pub struct Append<'a> {
    path: &'a Path,
    /// The locked file, and its length before the write.
    unfinished: Option<(File, u64)>,
}

impl<'a> Append<'a> {
    pub fn to(path: &'a Path) -> Self {
        Self { path, unfinished: None }
    }

    pub fn write(&mut self, rows: &[Row<'_>]) -> io::Result<()> {
        let file = OpenOptions::new().read(true).append(true).create(true).open(self.path)?;
        lock(&file)?;
        let length = file.metadata().inspect_err(|_| _ = file.unlock())?.len();
        let (file, _) = self.unfinished.insert((file, length));
        if is_gzip(self.path) {
            write_gzip(file, length, rows)
        } else {
            write(file, length, rows)
        }?;
        // Closing would not do: a child that forked meanwhile shares the lock.
        self.unfinished.take().map_or(Ok(()), |(file, _)| file.unlock())
    }
}

impl Drop for Append<'_> {
    fn drop(&mut self) {
        if let Some((file, length)) = &self.unfinished {
            let _ = (file.set_len(*length), file.unlock());
        }
    }
}

fn lock(file: &File) -> io::Result<()> {
    let since = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if since.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::other("another process keeps it locked"));
            }
            outcome => return Ok(outcome?),
        }
    }
}

fn write(mut file: &File, length: u64, rows: &[Row<'_>]) -> io::Result<()> {
    let (has_header, mut last) = (starts_with_header(file)?, [b'\n']);
    if length > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    // A row that was cut short must not swallow the first of ours.
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    write_rows(file, has_header, rows)
}

/// Adds a gzip member. Readers take a file's members for one stream.
fn write_gzip(file: &File, length: u64, rows: &[Row<'_>]) -> io::Result<()> {
    let has_header = length > 0 && starts_with_header(GzDecoder::new(file))?;
    let mut member = GzEncoder::new(file, Compression::new(2));
    write_rows(&mut member, has_header, rows)?;
    member.try_finish()
}

fn starts_with_header(text: impl Read) -> io::Result<bool> {
    let (header, mut start) = (row::header(Column::ALL), Vec::new());
    text.take(header.len() as u64).read_to_end(&mut start)?;
    Ok(start == header.as_bytes())
}

fn write_rows(mut out: impl Write, has_header: bool, rows: &[Row<'_>]) -> io::Result<()> {
    // After another release's header, ours tells the reader where the columns now are.
    if !has_header {
        out.write_all(row::header(Column::ALL).as_bytes())?;
    }
    let mut out = row::Writer::new(out, Column::ALL);
    rows.iter().try_for_each(|row| out.write(row))?;
    out.flush()
}
