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

/// Appends all of the rows, or none. Nothing is allocated once the file begins to change, so running
/// out of memory cannot leave half of them.
pub fn append(path: &Path, rows: &[Row<'_>]) -> io::Result<()> {
    let is_gzip = is_gzip(path);
    let header = encode(is_gzip, |out| out.write_all(row::header(Column::ALL).as_bytes()))?;
    let rows = encode(is_gzip, |out| {
        let mut out = row::Writer::new(out, Column::ALL);
        rows.iter().try_for_each(|row| out.write(row)).and_then(|()| out.flush())
    })?;
    let mut file = &open_locked(path)?;
    let mut write = || {
        let length = file.metadata()?.len();
        let (has_header, is_cut) = match is_gzip {
            true => (length > 0 && starts_with_header(GzDecoder::new(file))?, false),
            false => (starts_with_header(file)?, length > 0 && !ends_with_line(file)?),
        };
        // A row that was cut short must not swallow the first of ours. After another release's
        // header, ours tells the reader where the columns now are.
        let parts = [(is_cut, &b"\n"[..]), (!has_header, &header), (true, &rows)];
        let mut parts = parts.into_iter().filter(|(is_needed, _)| *is_needed);
        parts
            .try_for_each(|(_, part)| file.write_all(part))
            .inspect_err(|_| _ = file.set_len(length))
    };
    // Closing would not do: a child that forked meanwhile shares the lock.
    write().and(file.unlock())
}

/// As gzip, the text is one member. Readers take a file's members for one stream.
fn encode(
    is_gzip: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if is_gzip {
        let mut member = GzEncoder::new(bytes, Compression::new(2));
        return fill(&mut member).and_then(|()| member.finish());
    }
    fill(&mut bytes).and(Ok(bytes))
}

/// Opens the file that has this name once its lock is taken. The holder before may have replaced it.
pub fn open_locked(path: &Path) -> io::Result<File> {
    let since = Instant::now();
    while since.elapsed() < LOCK_TIMEOUT {
        let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            Err(TryLockError::Error(error)) => return Err(error),
            Ok(()) if is_at(&file, path)? => return Ok(file),
            Ok(()) => {}
        }
    }
    Err(io::Error::other("another process keeps it locked"))
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    #[cfg(unix)]
    let identity = |about| std::os::unix::fs::MetadataExt::ino(&about);
    #[cfg(not(unix))]
    let identity = |about: std::fs::Metadata| about.created().ok();
    Ok(path.metadata().ok().map(identity) == Some(identity(file.metadata()?)))
}

fn ends_with_line(mut file: &File) -> io::Result<bool> {
    let mut last = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last == [b'\n'])
}

fn starts_with_header(text: impl Read) -> io::Result<bool> {
    let (header, mut start) = (row::header(Column::ALL), Vec::new());
    text.take(header.len() as u64).read_to_end(&mut start)?;
    Ok(start == header.as_bytes())
}
