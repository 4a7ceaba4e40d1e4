//! Reading lines and writing groups through borrowed buffers. Nothing here allocates.

use std::io::{self, Read, Write};
use std::ops::Range;

/// The room that a count and its separators take beside a key.
pub const COUNT_BYTES: usize = 22;

/// Stands on one line of its source.
pub struct Lines<'a, R> {
    source: R,
    buffer: &'a mut [u8],
    filled: usize,
    line: Range<usize>,
    next: usize,
}

impl<'a, R: Read> Lines<'a, R> {
    pub fn new(source: R, buffer: &'a mut [u8]) -> Self {
        Self { source, buffer, filled: 0, line: 0..0, next: 0 }
    }

    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// False at the end. The last line needs no newline.
    pub fn advance(&mut self) -> io::Result<bool> {
        loop {
            if let Some(len) = memchr::memchr(b'\n', &self.buffer[self.next..self.filled]) {
                (self.line, self.next) = (self.next..self.next + len, self.next + len + 1);
                return Ok(true);
            }
            self.buffer.copy_within(self.next..self.filled, 0);
            (self.filled, self.next) = (self.filled - self.next, 0);
            if self.filled == self.buffer.len() {
                return Err(io::Error::other("a line is too long; raise --memory"));
            }
            match self.source.read(&mut self.buffer[self.filled..]) {
                Ok(0) => {
                    (self.line, self.next) = (0..self.filled, self.filled);
                    return Ok(self.filled > 0);
                }
                Ok(bytes) => self.filled += bytes,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Writes groups as `uniq -c` does. The buffer must hold the longest.
pub struct Groups<'a, W> {
    sink: W,
    buffer: &'a mut [u8],
    filled: usize,
}

impl<'a, W: Write> Groups<'a, W> {
    pub fn new(sink: W, buffer: &'a mut [u8]) -> Self {
        Self { sink, buffer, filled: 0 }
    }

    pub fn write(&mut self, key: &[u8], count: u64) -> io::Result<()> {
        if self.buffer.len() - self.filled < key.len() + COUNT_BYTES {
            self.sink.write_all(&self.buffer[..std::mem::take(&mut self.filled)])?;
        }
        let (end, mut rest) = (self.buffer.len(), &mut self.buffer[self.filled..]);
        write!(rest, "{count:7} ").and(rest.write_all(key)).and(rest.write_all(b"\n"))?;
        self.filled = end - rest.len();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.sink.write_all(&self.buffer[..self.filled])?;
        self.sink.flush().map(|()| self.sink)
    }
}

/// The key and the count of a line that [`Groups`] wrote.
pub fn group(line: &[u8]) -> (&[u8], u64) {
    let line = line.trim_ascii_start();
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit());
    let count = digits.clone().fold(0, |count, digit| count * 10 + u64::from(digit - b'0'));
    (&line[digits.count() + 1..], count)
}
