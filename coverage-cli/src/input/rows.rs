//! Reading a CSV line by line, so that one bad row costs no other.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use retry_coverage::data::limits::ROW_BYTES;
use retry_coverage::data::row::{Row, RowError, Status};

use super::fields::{Layout, Record};
use crate::dataset::Collector;
use crate::files;

pub const NOT_LINKED: &str =
    "the allocator is not linked: put `retry_coverage::install!();` in each test binary";

/// Bad lines past this many are only counted.
const NAMED_LINES: u64 = 10;
/// How far down a header may stand.
const TITLE_LINES: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    NoFile,
    NoRows,
    Rows,
}

struct Reader<'a> {
    name: Cow<'a, str>,
    collector: &'a mut Collector,
    layout: Option<Layout>,
    /// The first line of a record that a quote holds open, and its text so far.
    open: Option<(u64, String)>,
    above_header: Vec<(u64, String)>,
    first_bad: Option<String>,
    bad_lines: u64,
    found: Found,
}

pub fn read(input: impl Read, path: &Path, collector: &mut Collector) -> Result<Found> {
    let mut input = BufReader::with_capacity(1 << 18, files::decoded(input));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut reader = Reader {
        name,
        collector,
        layout: None,
        open: None,
        above_header: Vec::new(),
        first_bad: None,
        bad_lines: 0,
        found: Found::NoRows,
    };
    let (mut line, mut warned) = (Vec::new(), false);
    for number in 1.. {
        line.clear();
        let place = || format!("{}, line {number}", path.display());
        if read_line(&mut input, &mut line).with_context(place)? == 0 {
            break;
        }
        let text =
            str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Cow::Borrowed);
        if matches!(text, Cow::Owned(_)) && !std::mem::replace(&mut warned, true) {
            let message = format!(
                "{}, line {number}: text that is not UTF-8 is shown as \u{fffd}; save the file as UTF-8",
                reader.name
            );
            note(reader.collector, Status::Warning, message)?;
        }
        // `cat` leaves each file's byte order mark in front of its header.
        reader
            .line(number, text.trim_end_matches(['\n', '\r']).trim_start_matches('\u{feff}'))
            .with_context(place)?;
    }
    reader.finish().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads up to a line's end, which is LF, CRLF or CR.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<usize> {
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

fn leaves_quote_open(text: &str) -> bool {
    memchr::memchr_iter(b'"', text.as_bytes()).count() % 2 == 1
}

fn parse<'a>(record: &Record<'a>) -> Result<Row<'a>, RowError> {
    // Two rows that ran together have some other number where the format should be.
    if let Some(misfit) = record.misfit() {
        return Err(RowError::Malformed(misfit));
    }
    match Row::parse(|column| record.get(column)) {
        Ok(row) if row.status == Ok(Status::Uncovered) && row.call_stack.is_empty() => {
            Err(RowError::Malformed("call_stack is empty".into()))
        }
        row => row,
    }
}

impl Reader<'_> {
    fn line(&mut self, number: u64, text: &str) -> Result<()> {
        let Some(layout) = &mut self.layout else { return self.before_header(number, text) };
        if let Some((start, mut joined)) = self.open.take() {
            // A spreadsheet puts line breaks inside quotes. After a cut, a whole row follows.
            let is_whole = parse(&layout.split(text)).is_ok()
                || matches!(Layout::of_header(text), Ok(Some(_)));
            if is_whole || joined.len() + text.len() > ROW_BYTES {
                self.bad(start, "the row is cut short, inside quotes")?;
            } else {
                joined.extend(["\n", text]);
                if leaves_quote_open(text) {
                    return self.record(start, &joined);
                }
                self.open = Some((start, joined));
                return Ok(());
            }
        }
        if leaves_quote_open(text) {
            self.open = Some((number, text.to_owned()));
            return Ok(());
        }
        self.record(number, text)
    }

    fn before_header(&mut self, number: u64, text: &str) -> Result<()> {
        if self.take_header(text)? {
            // A title is skipped. Rows that a sort moved above the header are still rows.
            for (number, text) in std::mem::take(&mut self.above_header) {
                let upper = text.to_ascii_uppercase();
                let has_kind = upper
                    .split([',', ';', '\t'])
                    .any(|field| matches!(field.trim_matches([' ', '"']), "HOST" | "DEVICE"));
                if has_kind && text.contains([',', ';', '\t']) {
                    self.record(number, &text)?;
                }
            }
        } else if !text.trim().is_empty() {
            self.above_header.push((number, text.to_owned()));
            ensure!(
                number < TITLE_LINES
                    && self.above_header.iter().map(|(_, text)| text.len()).sum::<usize>()
                        < ROW_BYTES,
                no_header()
            );
        }
        Ok(())
    }

    fn take_header(&mut self, text: &str) -> Result<bool> {
        match Layout::of_header(text) {
            Ok(layout) => Ok(layout.map(|layout| self.layout = Some(layout)).is_some()),
            Err(column) => {
                bail!("the header names `{}` twice; remove or rename one of them", column.name())
            }
        }
    }

    fn record(&mut self, number: u64, text: &str) -> Result<()> {
        let Some(layout) = &mut self.layout else { return Ok(()) };
        let record = layout.split(text);
        let cause = match parse(&record) {
            Ok(row) => {
                self.found = Found::Rows;
                return self.collector.add(&row);
            }
            Err(RowError::NewerFormat(format)) => {
                bail!("format {format} is from a later release; upgrade retry-coverage-cli")
            }
            Err(_) if record.is_blank() => return Ok(()),
            Err(RowError::Malformed(cause)) => cause,
        };
        if self.take_header(text)? { Ok(()) } else { self.bad(number, &cause) }
    }

    fn bad(&mut self, number: u64, cause: &str) -> Result<()> {
        self.bad_lines += 1;
        self.first_bad.get_or_insert_with(|| format!("line {number}: {cause}"));
        let message = match self.bad_lines {
            ..=NAMED_LINES => format!(
                "{}, line {number} was left out: {cause}; mend that line or record again",
                self.name
            ),
            _ => format!("{}: a further bad line was left out", self.name),
        };
        note(self.collector, Status::Incomplete, message)
    }

    fn finish(mut self) -> Result<Found> {
        if let Some((start, _)) = self.open.take() {
            self.bad(start, "the row is cut short, inside quotes")?;
        }
        ensure!(self.above_header.is_empty(), no_header());
        match self.first_bad {
            Some(first) if self.found == Found::NoRows => bail!("no row is valid; {first}"),
            _ => Ok(self.found),
        }
    }
}

fn no_header() -> String {
    format!(
        "it has no header with the columns `kind` and `call_stack`. Name the file that RETRY_COVERAGE_OUT was set to. \
         If a test run left no such file, the variable was not set, or {NOT_LINKED}"
    )
}

/// Marks the dataset, so that the loss is still known after a merge.
fn note(collector: &mut Collector, status: Status, message: String) -> Result<()> {
    collector.add(&Row::event(status, message))
}
