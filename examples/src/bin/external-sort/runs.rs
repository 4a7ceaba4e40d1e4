//! Sorted runs on disk. Nothing here allocates, except making the file.
//!
//! All runs share one file, each behind its size, so memory holds no list of them.

use std::cmp::Ordering;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const HEADER: u64 = size_of::<u64>() as u64;

/// The first eight bytes, as a number that sorts as they do.
pub fn prefix(line: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|at| line.get(at).copied().unwrap_or(0));
    u64::from_be_bytes(line.first_chunk().copied().unwrap_or_else(padded))
}

/// Writes lines at an offset of a file, through a borrowed buffer.
pub struct Writer<'a> {
    file: &'a File,
    offset: u64,
    buffer: &'a mut [u8],
    filled: usize,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, offset: u64, buffer: &'a mut [u8]) -> Self {
        Self { file, offset, buffer, filled: 0 }
    }

    pub fn line(&mut self, mut line: &[u8]) -> io::Result<()> {
        while line.len() >= self.buffer.len() - self.filled {
            let fitting;
            (fitting, line) = line.split_at(self.buffer.len() - self.filled);
            self.buffer[self.filled..].copy_from_slice(fitting);
            self.file.write_all_at(self.buffer, self.offset)?;
            (self.offset, self.filled) = (self.offset + self.buffer.len() as u64, 0);
        }
        self.buffer[self.filled..][..line.len()].copy_from_slice(line);
        self.buffer[self.filled + line.len()] = b'\n';
        self.filled += line.len() + 1;
        Ok(())
    }

    /// Returns the offset after the last line.
    pub fn finish(self) -> io::Result<u64> {
        self.file.write_all_at(&self.buffer[..self.filled], self.offset)?;
        Ok(self.offset + self.filled as u64)
    }
}

pub struct Runs {
    /// Has no name, so it is gone however the process ends.
    file: File,
    end: u64,
    count: usize,
    longest_line: usize,
}

impl Runs {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, end: 0, count: 0, longest_line: 0 })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Of those given to [`append`](Self::append).
    pub fn longest_line(&self) -> usize {
        self.longest_line
    }

    /// Adds a run, or fails and leaves the runs as they were.
    pub fn append<'a>(
        &mut self,
        buffer: &mut [u8],
        lines: impl IntoIterator<Item = &'a [u8]>,
    ) -> io::Result<()> {
        let (mut writer, mut longest) = (self.writer(buffer), self.longest_line);
        for line in lines {
            longest = longest.max(line.len());
            writer.line(line)?;
        }
        self.commit(writer.finish()?)?;
        self.longest_line = longest;
        Ok(())
    }

    /// Starts a run, which counts once its end is given to [`commit`](Self::commit).
    pub fn writer<'a>(&'a self, buffer: &'a mut [u8]) -> Writer<'a> {
        Writer::new(&self.file, self.end + HEADER, buffer)
    }

    pub fn commit(&mut self, end: u64) -> io::Result<()> {
        self.file.write_all_at(&(end - self.end - HEADER).to_le_bytes(), self.end)?;
        (self.end, self.count) = (end, self.count + 1);
        Ok(())
    }

    /// Opens the run at `offset` and moves that to the next run. `None` after the last.
    ///
    /// `buffer` must be longer than every line.
    pub fn open<'a>(
        &'a self,
        offset: &mut u64,
        buffer: &'a mut [u8],
    ) -> io::Result<Option<Reader<'a>>> {
        if *offset == self.end {
            return Ok(None);
        }
        let mut size = [0; HEADER as usize];
        self.file.read_exact_at(&mut size, *offset)?;
        let (start, left) = (*offset + HEADER, u64::from_le_bytes(size));
        *offset = start + left;
        let (file, line) = (&self.file, 0..0);
        let mut reader = Reader { file, offset: start, left, buffer, filled: 0, line, prefix: 0 };
        Ok(reader.seek_line(0)?.then_some(reader))
    }
}

/// Stands on one line of a run. Readers compare as their lines do.
pub struct Reader<'a> {
    file: &'a File,
    offset: u64,
    left: u64,
    buffer: &'a mut [u8],
    filled: usize,
    line: std::ops::Range<usize>,
    prefix: u64,
}

impl Reader<'_> {
    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// False at the end of the run.
    pub fn advance(&mut self) -> io::Result<bool> {
        self.seek_line(self.line.end + 1)
    }

    fn seek_line(&mut self, mut start: usize) -> io::Result<bool> {
        loop {
            if let Some(len) = memchr::memchr(b'\n', &self.buffer[start..self.filled]) {
                self.line = start..start + len;
                self.prefix = prefix(self.line());
                return Ok(true);
            }
            self.buffer.copy_within(start..self.filled, 0);
            (self.filled, start) = (self.filled - start, 0);
            let bytes = self.left.min((self.buffer.len() - self.filled) as u64);
            if bytes == 0 {
                return Ok(false);
            }
            self.file
                .read_exact_at(&mut self.buffer[self.filled..][..bytes as usize], self.offset)?;
            (self.offset, self.left) = (self.offset + bytes, self.left - bytes);
            self.filled += bytes as usize;
        }
    }
}

impl Ord for Reader<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.prefix.cmp(&other.prefix).then_with(|| self.line().cmp(other.line()))
    }
}

impl PartialOrd for Reader<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Reader<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.line() == other.line()
    }
}

impl Eq for Reader<'_> {}
