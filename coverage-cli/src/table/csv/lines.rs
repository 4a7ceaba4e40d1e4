//! Cutting the input into lines before a CSV parser sees it.
//!
//! A parser that is given the whole stream takes a row that was cut inside quotes for the start of
//! one long field, which swallows the rows after it. std's `lines` knows no lone CR and no limit.

use std::io::BufRead;

use anyhow::{Result, ensure};
use retry_coverage::format::limits::ROW_BYTES;

/// Reads up to a line's end, which is LF, CRLF or CR.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<usize> {
    loop {
        let available = input.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', available);
        let taken = end.map_or(available.len(), |end| end + 1);
        line.extend_from_slice(&available[..taken]);
        input.consume(taken);
        ensure!(
            line.len() <= ROW_BYTES,
            "the row is longer than {} MiB, which is the limit; shorten or remove it",
            ROW_BYTES >> 20
        );
        if line.ends_with(b"\r") && input.fill_buf()?.starts_with(b"\n") {
            input.consume(1);
        }
        if end.is_some() || taken == 0 {
            return Ok(line.len());
        }
    }
}
