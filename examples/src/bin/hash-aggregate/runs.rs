//! Sorted runs of groups on disk, and merging them.
//!
//! All runs share one file, each behind its size, so memory holds no list of them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use crate::buffers::{Groups, Lines, group};

const HEADER: u64 = size_of::<u64>() as u64;
/// How many runs are merged at once.
pub const FAN_IN: usize = 8;

/// A part of the file.
pub struct Section<'a> {
    file: &'a File,
    at: u64,
    end: u64,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = (self.end - self.at).min(buffer.len() as u64) as usize;
        self.file.read_at(&mut buffer[..most], self.at).inspect(|&bytes| self.at += bytes as u64)
    }
}

impl Write for Section<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.at).inspect(|&bytes| self.at += bytes as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Runs {
    /// Has no name, so it is gone however the process ends.
    file: File,
    /// The runs between these are still to be merged.
    start: u64,
    end: u64,
    count: usize,
}

impl Runs {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, start: 0, end: 0, count: 0 })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds the run that `write` makes, or fails and leaves the runs as they were.
    pub fn append(
        &mut self,
        buffer: &mut [u8],
        write: impl FnOnce(&Self, &mut Groups<'_, Section<'_>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let start = self.end + HEADER;
        let mut groups =
            Groups::new(Section { file: &self.file, at: start, end: u64::MAX }, buffer);
        write(self, &mut groups)?;
        let end = groups.finish()?.at;
        self.file.write_all_at(&(end - start).to_le_bytes(), self.end)?;
        (self.end, self.count) = (end, self.count + 1);
        Ok(())
    }

    /// Merges all runs into `output`. Each of `inputs` and `buffer` must hold the longest group.
    pub fn merge_all(
        &mut self,
        mut inputs: [&mut [u8]; FAN_IN],
        buffer: &mut [u8],
        output: impl Write,
    ) -> io::Result<()> {
        while self.count > FAN_IN {
            let mut merged_to = self.start;
            self.append(buffer, |runs, run| {
                runs.merge(&mut inputs, run).map(|end| merged_to = end)
            })?;
            (self.start, self.count) = (merged_to, self.count - FAN_IN);
        }
        let mut groups = Groups::new(output, buffer);
        self.merge(&mut inputs, &mut groups)?;
        groups.finish().map(drop)
    }

    /// Merges the first runs, adding up the counts of equal keys. Returns where they end.
    fn merge(
        &self,
        inputs: &mut [&mut [u8]; FAN_IN],
        output: &mut Groups<'_, impl Write>,
    ) -> io::Result<u64> {
        let (mut readers, mut end) = ([const { None }; FAN_IN], self.start);
        for (reader, buffer) in readers.iter_mut().zip(inputs).take(self.count) {
            let (mut size, at) = ([0; HEADER as usize], end + HEADER);
            self.file.read_exact_at(&mut size, end)?;
            end = at + u64::from_le_bytes(size);
            let mut lines = Lines::new(Section { file: &self.file, at, end }, buffer);
            *reader = lines.advance()?.then_some(lines);
        }
        loop {
            let heads = readers.each_ref().map(|reader| reader.as_ref().map(|it| group(it.line())));
            let Some(least) = heads.iter().flatten().map(|&(key, _)| key).min() else {
                return Ok(end);
            };
            let counts =
                heads.map(|head| head.filter(|&(key, _)| key == least).map(|(_, count)| count));
            output.write(least, counts.iter().flatten().sum())?;
            for (reader, _) in readers.iter_mut().zip(counts).filter(|(_, count)| count.is_some()) {
                if reader.as_mut().map(Lines::advance).transpose()? == Some(false) {
                    *reader = None;
                }
            }
        }
    }
}
