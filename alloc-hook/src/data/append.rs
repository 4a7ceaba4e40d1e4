//! Adding one process's rows to the CSV that all processes share.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use super::row::{self, Row};

/// How long an exiting process waits for the lock before it leaves its journal instead.
const PATIENCE: Duration = Duration::from_secs(30);

/// Appends all of the rows, or none.
pub fn append(path: &Path, rows: &[Row<'_>]) -> io::Result<()> {
    let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    lock(&file)?;
    let outcome = file.metadata().and_then(|before| {
        write(&file, before.len(), rows).inspect_err(|_| drop(file.set_len(before.len())))
    });
    // Closing would not do: a child that forked meanwhile shares the lock.
    outcome.and(file.unlock())
}

fn lock(file: &File) -> io::Result<()> {
    let since = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if since.elapsed() < PATIENCE => {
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
    let header = row::header();
    let (mut start, mut last) = (Vec::new(), [b'\n']);
    file.take(header.len() as u64).read_to_end(&mut start)?;
    if length > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    let mut out = BufWriter::with_capacity(1 << 16, file);
    // A row that was cut short must not swallow the first of ours.
    if last != [b'\n'] {
        out.write_all(b"\n")?;
    }
    // After another release's header, ours tells the reader where the columns now are.
    if start != header.as_bytes() {
        out.write_all(header.as_bytes())?;
    }
    rows.iter().try_for_each(|row| row.write(&mut out))?;
    out.flush()
}
