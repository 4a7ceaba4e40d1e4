//! Splitting one record into fields, by the layout that a header gives.

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};
use retry_coverage::format::row::Column;

/// One record's fields, taken a line at a time.
pub struct Fields {
    parser: csv_core::Reader,
    /// Their text, end to end, in the first `written` bytes.
    bytes: Vec<u8>,
    written: usize,
    ends: Vec<usize>,
}

impl Fields {
    fn new(delimiter: u8) -> Self {
        // Lines come without their ends, and a carriage return inside one is only text.
        let parser =
            ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        Self { parser, bytes: Vec::new(), written: 0, ends: Vec::new() }
    }

    /// Begins a record. False if a quote holds it open at the end of the line.
    pub fn start(&mut self, line: &str) -> bool {
        self.parser.reset();
        self.written = 0;
        self.ends.clear();
        let line = line.trim_start_matches(' ');
        line.is_empty() || self.resume(line)
    }

    /// Adds a line to an open record. False if it is still open.
    pub fn resume(&mut self, line: &str) -> bool {
        self.bytes.resize(self.bytes.len().max(self.written + line.len() + 2), 0);
        let mut rest = line;
        while !rest.is_empty() {
            let fields = self.ends.len();
            rest = &rest[self.read_field(rest).1..];
            // A space after a separator would make an opening quote text.
            if self.ends.len() > fields {
                rest = rest.trim_start_matches(' ');
            }
        }
        self.read_field("\n").0 == ReadRecordResult::Record
    }

    /// Stops at the end of a field or of the input, and says how much it read.
    fn read_field(&mut self, input: &str) -> (ReadRecordResult, usize) {
        let (output, mut end) = (&mut self.bytes[self.written..], [0]);
        let (outcome, read, wrote, ended) =
            self.parser.read_record(input.as_bytes(), output, &mut end);
        self.written += wrote;
        self.ends.extend(&end[..ended]);
        (outcome, read)
    }

    pub fn len(&self) -> usize {
        self.written
    }

    pub fn record<'a>(&'a self, columns: &'a Columns) -> Record<'a> {
        let text = str::from_utf8(&self.bytes[..self.written]).expect("only ASCII was taken out");
        Record { text, ends: &self.ends, places: &columns.places, width: columns.width }
    }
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

/// What a header says.
#[derive(Default)]
pub struct Columns {
    /// By [`Column`], the index of its field.
    places: Vec<Option<usize>>,
    width: usize,
}

pub struct Layout {
    pub columns: Columns,
    /// The last line, taken as a record of its own.
    pub line: Fields,
    /// A record that began on an earlier line.
    pub open: Fields,
}

impl Layout {
    /// `Ok(None)` if the line is not a header, and `Err` for a column that it names twice.
    pub fn of_header(text: &str) -> Result<Option<Self>, Column> {
        // Every bad line comes here, and a parser is slow to build.
        if !text.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"kind")) {
            return Ok(None);
        }
        for delimiter in [b',', b';', b'\t'] {
            let (mut line, none) = (Fields::new(delimiter), Columns::default());
            line.start(text);
            let record = line.record(&none);
            let name = |index| Column::named(record.at(index)?.trim().trim_matches('"'));
            let names: Vec<_> = (0..record.ends.len()).map(name).collect();
            if names.contains(&Some(Column::Kind)) && names.contains(&Some(Column::CallStack)) {
                let mut places = vec![None; Column::ALL.len()];
                for (index, column) in
                    (0..).zip(&names).filter_map(|(at, name)| Some((at, (*name)?)))
                {
                    places[column as usize].replace(index).map_or(Ok(()), |_| Err(column))?;
                }
                let columns = Columns { places, width: names.len() };
                return Ok(Some(Self { columns, line, open: Fields::new(delimiter) }));
            }
        }
        Ok(None)
    }
}
