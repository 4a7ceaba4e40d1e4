//! Splitting one record into fields, by the layout that a header gives.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, ReaderBuilder};
use retry_coverage::data::row::Column;

pub struct Fields {
    parser: csv_core::Reader,
    delimiter: u8,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
}

impl Fields {
    fn new(delimiter: u8) -> Self {
        // Lines come without their ends, and a carriage return inside one is only text.
        let parser = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(csv_core::Terminator::Any(b'\n'))
            .build();
        Self { parser, delimiter, bytes: Vec::new(), ends: vec![0; 32], count: 0 }
    }

    /// Returns the fields' text end to end, and where each ends.
    fn split(&mut self, record: &str) -> (&str, &[usize]) {
        let record = without_padding(record, self.delimiter);
        self.parser.reset();
        self.bytes.resize(self.bytes.len().max(record.len() + 1), 0);
        let (mut input, mut written) = (record.as_bytes(), 0);
        self.count = 0;
        loop {
            let (outcome, read, wrote, ended) = self.parser.read_record(
                input,
                &mut self.bytes[written..],
                &mut self.ends[self.count..],
            );
            (input, written, self.count) = (&input[read..], written + wrote, self.count + ended);
            match outcome {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                _ => break,
            }
        }
        let text = str::from_utf8(&self.bytes[..written]).expect("only ASCII was taken out");
        (text, &self.ends[..self.count])
    }
}

/// Takes out the spaces between a separator and an opening quote, which would make the quote text.
fn without_padding(record: &str, delimiter: u8) -> Cow<'_, str> {
    let (mut kept, mut from) = (String::new(), 0);
    for quote in memchr::memchr_iter(b'"', record.as_bytes()).step_by(2) {
        let before = record[..quote].trim_end_matches(' ');
        if before.len() < quote && before.bytes().next_back().is_none_or(|last| last == delimiter) {
            kept += &before[from..];
            from = quote;
        }
    }
    if from == 0 { record.into() } else { (kept + &record[from..]).into() }
}

pub struct Record<'a> {
    text: &'a str,
    ends: &'a [usize],
    places: &'a [Option<usize>],
    width: usize,
}

impl<'a> Record<'a> {
    fn at(&self, index: usize) -> Option<&'a str> {
        let end = *self.ends.get(index)?;
        Some(&self.text[index.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    /// `None` if the file has no such column.
    pub fn get(&self, column: Column) -> Option<&'a str> {
        Some(self.at(self.places[column as usize]?).unwrap_or_default())
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    /// How the row's width differs from the header's. Empty fields past the end do not count.
    pub fn misfit(&self) -> Option<String> {
        let (found, width) = (self.ends.len(), self.width);
        let last_known = self.places.iter().flatten().max().copied().unwrap_or(0);
        if found <= last_known {
            return Some(format!("the row is cut short: it has {found} of {width} fields"));
        }
        (width..found)
            .any(|index| self.at(index).is_some_and(|extra| !extra.trim().is_empty()))
            .then(|| format!("the row has {found} fields and the header {width}; quote a field that holds the separator"))
    }
}

pub struct Layout {
    fields: Fields,
    /// By [`Column`], the index of its field.
    places: Vec<Option<usize>>,
    width: usize,
}

impl Layout {
    /// `Ok(None)` if the line is not a header, and `Err` for a column that it names twice.
    pub fn of_header(line: &str) -> Result<Option<Self>, Column> {
        // Every bad line comes here, and a parser is slow to build.
        if !line.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"kind")) {
            return Ok(None);
        }
        for delimiter in [b',', b';', b'\t'] {
            let mut fields = Fields::new(delimiter);
            let (text, ends) = fields.split(line);
            let record = Record { text, ends, places: &[], width: 0 };
            let name = |index| Column::named(record.at(index)?.trim().trim_matches('"'));
            let columns: Vec<_> = (0..ends.len()).map(name).collect();
            if columns.contains(&Some(Column::Kind)) && columns.contains(&Some(Column::CallStack)) {
                let mut places = vec![None; Column::ALL.len()];
                for (index, column) in columns
                    .iter()
                    .enumerate()
                    .filter_map(|(index, column)| Some((index, (*column)?)))
                {
                    places[column as usize].replace(index).map_or(Ok(()), |_| Err(column))?;
                }
                return Ok(Some(Self { fields, places, width: columns.len() }));
            }
        }
        Ok(None)
    }

    pub fn split(&mut self, line: &str) -> Record<'_> {
        let (text, ends) = self.fields.split(line);
        Record { text, ends, places: &self.places, width: self.width }
    }
}
