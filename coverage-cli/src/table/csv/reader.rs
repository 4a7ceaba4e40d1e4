//! Reading a CSV line by line, so that one bad row costs no other.

use std::borrow::Cow;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use retry_coverage::format::limits::ROW_BYTES;
use retry_coverage::format::row::{Column, Row, RowError, Status};

use super::feed::{self, Feed};
use super::fields::{Layout, Record};
use super::lines::read_line;
use super::number;
use super::superseded::{CUT_SHORT, Superseded};
use crate::files;
use crate::table::collector::Collector;
use crate::table::spark_rapids::{self, NESTED};

pub const NOT_LINKED: &str =
    "the allocator is not linked: put `retry_coverage::install!();` in each test binary";

/// Bad lines past this many are only counted.
const NAMED_LINES: u64 = 10;
/// The most bad lines, and the most of any sort that hold no row. A spreadsheet has 2²⁰ rows.
const MOST_BAD_LINES: u64 = 10_000;
const MOST_OTHER_LINES: u64 = 1 << 21;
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
    feed: &'a mut Feed,
    layout: Option<Layout>,
    /// The first line of a record that a quote holds open.
    open: Option<u64>,
    superseded: Superseded<'a>,
    above_header: Vec<(u64, String)>,
    first_bad: Option<String>,
    bad_lines: u64,
    rows: u64,
}

/// `journals` are those that are read beside it.
pub fn read(
    input: impl Read + Send,
    path: &Path,
    journals: &[PathBuf],
    collector: &mut Collector,
) -> Result<Found> {
    feed::with(collector, path, |feed| read_lines(input, path, journals, feed))
}

fn read_lines(
    input: impl Read,
    path: &Path,
    journals: &[PathBuf],
    feed: &mut Feed,
) -> Result<Found> {
    let mut input = BufReader::with_capacity(1 << 18, files::decoded(input));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut reader = Reader {
        name,
        feed,
        layout: None,
        open: None,
        superseded: Superseded::by(journals),
        above_header: Vec::new(),
        first_bad: None,
        bad_lines: 0,
        rows: 0,
    };
    let (mut line, mut warned) = (Vec::new(), false);
    for number in 1.. {
        line.clear();
        reader.feed.line = number;
        let place = || format!("{}, line {number}", path.display());
        if read_line(&mut input, &mut line).with_context(place)? == 0 {
            break;
        }
        ensure!(
            number - reader.rows <= MOST_OTHER_LINES,
            "{}: more than {MOST_OTHER_LINES} lines hold no row, which is the limit; remove the empty lines",
            place()
        );
        let text =
            str::from_utf8(&line).map_or_else(|_| String::from_utf8_lossy(&line), Cow::Borrowed);
        if matches!(text, Cow::Owned(_)) && !std::mem::replace(&mut warned, true) {
            let message = format!(
                "{}, line {number}: text that is not UTF-8 is shown as \u{fffd}; save the file as UTF-8",
                reader.name
            );
            note(reader.feed, Status::Warning, message)?;
        }
        // `cat` leaves each file's byte order mark in front of its header.
        reader
            .line(number, text.trim_end_matches(['\n', '\r']).trim_start_matches('\u{feff}'))
            .with_context(place)?;
    }
    reader.finish().with_context(|| format!("cannot read {}", path.display()))
}

fn is_nested(record: &Record<'_>) -> bool {
    record.get(Column::Status).is_none()
        && record.get(Column::Kind).is_some_and(|kind| kind.trim().eq_ignore_ascii_case(NESTED))
}

fn parse<'a>(record: &Record<'a>) -> Result<Row<'a>, RowError> {
    // Two rows that ran together have some other number where the format should be.
    if let Some(misfit) = record.misfit() {
        return Err(RowError::Malformed(misfit));
    }
    let field = |column| match column {
        Column::Kind if is_nested(record) => {
            record.get(Column::CallStack).map(|stack| spark_rapids::kind_of_nested(stack).as_str())
        }
        _ => record.get(column),
    };
    match Row::parse(field, number::whole) {
        Ok(row) if row.status == Ok(Status::Uncovered) && row.call_stack.is_empty() => {
            Err(RowError::Malformed("call_stack is empty".into()))
        }
        row => row,
    }
}

impl Reader<'_> {
    fn line(&mut self, number: u64, text: &str) -> Result<()> {
        let Some(layout) = &mut self.layout else { return self.before_header(number, text) };
        let is_closed = layout.line.start(text);
        if let Some(start) = self.open.take() {
            // A spreadsheet puts line breaks inside quotes. After a cut, a whole row follows.
            let is_whole = parse(&layout.line.record(&layout.columns)).is_ok()
                || matches!(Layout::of_header(text), Ok(Some(_)));
            if !is_whole && layout.open.len() + text.len() <= ROW_BYTES {
                if layout.open.resume(text) {
                    std::mem::swap(&mut layout.line, &mut layout.open);
                    return self.record(start, text);
                }
                self.open = Some(start);
                return Ok(());
            }
            self.bad(start, "the row is cut short, inside quotes")?;
        }
        match &mut self.layout {
            Some(layout) if !is_closed => {
                std::mem::swap(&mut layout.line, &mut layout.open);
                self.open = Some(number);
                Ok(())
            }
            _ => self.record(number, text),
        }
    }

    fn before_header(&mut self, number: u64, text: &str) -> Result<()> {
        if self.take_header(text)? {
            // A title is skipped. Rows that a sort moved above the header are still rows.
            for (number, text) in std::mem::take(&mut self.above_header) {
                let upper = text.to_ascii_uppercase();
                let has_kind = upper.split([',', ';', '\t']).any(|field| {
                    matches!(field.trim_matches([' ', '"']), "HOST" | "DEVICE" | NESTED)
                });
                if has_kind && text.contains([',', ';', '\t']) {
                    self.line(number, &text)?;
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

    /// Takes the record that has just ended, on the line `text`.
    fn record(&mut self, number: u64, text: &str) -> Result<()> {
        let Some(layout) = &self.layout else { return Ok(()) };
        let record = layout.line.record(&layout.columns);
        let cause = match parse(&record) {
            Ok(row) if is_nested(&record) => {
                self.rows += 1;
                return spark_rapids::nested_rows(row)
                    .into_iter()
                    .try_for_each(|row| self.feed.add(row));
            }
            Ok(row) => {
                self.rows += 1;
                return self.superseded.filter(row).map_or(Ok(()), |row| self.feed.add(row));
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
        if self.superseded.is_inside {
            return Ok(());
        }
        self.bad_lines += 1;
        let first = self.first_bad.get_or_insert_with(|| format!("line {number}: {cause}"));
        ensure!(
            self.bad_lines <= MOST_BAD_LINES,
            "more than {MOST_BAD_LINES} lines are bad, which is the limit; record again, or fix them, starting with {first}"
        );
        let message = match self.bad_lines {
            ..=NAMED_LINES => format!(
                "{}, line {number} was left out: {cause}; fix that line or record again",
                self.name
            ),
            _ => format!("{}: a further bad line was left out", self.name),
        };
        note(self.feed, Status::Incomplete, message)
    }

    fn finish(mut self) -> Result<Found> {
        if let Some(start) = self.open.take() {
            self.bad(start, "the row is cut short, inside quotes")?;
        }
        if self.superseded.was_cut() {
            note(self.feed, Status::Incomplete, CUT_SHORT.into())?;
        }
        ensure!(self.above_header.is_empty(), no_header());
        match self.first_bad {
            Some(first) if self.rows == 0 => bail!("no row is valid; {first}"),
            _ => Ok(if self.rows == 0 { Found::NoRows } else { Found::Rows }),
        }
    }
}

fn no_header() -> String {
    format!(
        "it has no header with the columns `kind` and `call_stack`. Name the file that RETRY_COVERAGE_OUT was set to. \
         If a test run left no such file, the variable was not set, or {NOT_LINKED}"
    )
}

/// Marks the data, so that the loss is still known after a merge.
fn note(feed: &mut Feed, status: Status, message: String) -> Result<()> {
    feed.add(Row::event(status, message))
}
