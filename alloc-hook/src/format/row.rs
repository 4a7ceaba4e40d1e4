//! The CSV record: the one definition that writer and reader share.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;

use super::limits::ROW_BYTES;
use super::text::{EMPTY, visible};
use crate::Kind;

/// In the last column of every row, so that a row which was cut short shows. It rises only if
/// a column changes its meaning; new columns and statuses leave it alone.
pub const FORMAT: u64 = 1;

/// The `detail` of a row for which the allocator returned null.
pub const REFUSED: &str = "refused";

macro_rules! named {
    ($type:ident: $($variant:ident $name:literal),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type { $($variant),* }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// In any letter case, and with spaces for underscores.
            pub fn named(text: &str) -> Option<Self> {
                let plain = text.trim().bytes().map(|byte| if byte == b' ' { b'_' } else { byte.to_ascii_lowercase() });
                Self::ALL.iter().copied().find(|known| known.name().bytes().eq(plain.clone()))
            }
        }
    };
}

named!(Column:
    Kind "kind", CallStack "call_stack", Status "status", Count "count", Bytes "bytes",
    MaxBytes "max_bytes", Label "label", Test "test", PeakBytes "peak_bytes", GapBytes "gap_bytes",
    ReservedBytes "reserved_bytes", LowerBound "lower_bound", Package "package", Detail "detail",
    MostBytes "most_bytes", OnFailure "on_failure", Scope "scope", TestFrames "test_frames",
    Command "command", Root "root", Blame "blame", Format "format",
);

named!(Status:
    Started "started", Finished "finished", Killed "killed", Incomplete "incomplete",
    Warning "warning", Usage "usage", Timeline "timeline", Covered "covered", Nested "nested",
    Skipped "skipped", Uncovered "uncovered", Leaked "leaked", InScope "in_scope",
    Together "together", Ran "ran", Source "source",
    Resident "resident", Impl "impl", Survived "survived", LastRefusal "last_refusal",
    HeldThen "held_then", Entered "entered", Splits "splits", Retries "retries",
    Preloaded "preloaded", BuiltIn "built_in", RanAt "ran_at", Commit "commit",
    AtLabelGap "at_label_gap",
);

// What a failed request does to its caller, from best to worst.
named!(OnFailure: Returns "returns", Throws "throws", Unknown "", Aborts "aborts");

impl OnFailure {
    pub fn known_name(self) -> Option<&'static str> {
        Some(self.name()).filter(|name| !name.is_empty())
    }
}

impl Status {
    /// Whether `detail` is a message or a name, so that rows which differ in it stay apart.
    pub fn is_note(self) -> bool {
        matches!(
            self,
            Self::Incomplete
                | Self::Warning
                | Self::Started
                | Self::Killed
                | Self::Together
                | Self::Ran
                | Self::Source
                | Self::Impl
                | Self::LastRefusal
                | Self::HeldThen
                | Self::BuiltIn
                | Self::RanAt
                | Self::Commit
        )
    }
}

/// A size of `None` is unknown, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Numbers {
    pub count: u64,
    pub bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    pub most_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub gap_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    /// From a process that was killed, so the true figures are at least these.
    pub lower_bound: bool,
}

impl Numbers {
    /// Joins the same row of two processes, whose peaks were at different moments.
    pub fn merge(&mut self, other: Self) {
        self.join(other, Option::max);
    }

    /// Joins different stacks, whose holdings at one moment add up. Their high-water marks do not.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.join(other, sum);
    }

    #[inline]
    fn join(&mut self, other: Self, held: fn(Option<u64>, Option<u64>) -> Option<u64>) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = sum(self.bytes, other.bytes);
        self.max_bytes = self.max_bytes.max(other.max_bytes);
        self.most_bytes = self.most_bytes.max(other.most_bytes);
        self.peak_bytes = held(self.peak_bytes, other.peak_bytes);
        self.gap_bytes = held(self.gap_bytes, other.gap_bytes);
        self.reserved_bytes = held(self.reserved_bytes, other.reserved_bytes);
        self.lower_bound |= other.lower_bound;
    }
}

#[inline]
fn sum(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    first.or(second).map(|_| first.unwrap_or(0).saturating_add(second.unwrap_or(0)))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub kind: Kind,
    /// To be written, its frames must have been through [`visible`], as `Frame::to_text`'s are.
    pub call_stack: Cow<'a, str>,
    /// `Err` holds a status from a later release.
    pub status: Result<Status, &'a str>,
    pub numbers: Numbers,
    pub label: &'a str,
    pub test: &'a str,
    /// The Cargo package of `test`.
    pub package: &'a str,
    /// What to type, in the project's root, to reach the row again.
    pub command: Cow<'a, str>,
    pub detail: Cow<'a, str>,
    pub on_failure: OnFailure,
    /// For `in_scope`: the innermost scope, then the one around it, as a stack.
    pub scope: Cow<'a, str>,
    /// The places in `call_stack`, from zero, of the frames that are test code.
    pub test_frames: Vec<RangeInclusive<u32>>,
    /// The folder that its relative paths start from. Empty once the command has judged the row.
    pub root: Cow<'a, str>,
    /// Whether a test's frame may only stand in for code of the product that left none.
    pub is_blame_unknown: bool,
}

/// The runs of places at which `is_test` is true, for [`Row::test_frames`].
pub fn test_frames(is_test: impl Iterator<Item = bool>) -> Vec<RangeInclusive<u32>> {
    let mut runs: Vec<RangeInclusive<u32>> = Vec::new();
    for (place, _) in (0..).zip(is_test).filter(|(_, is_test)| *is_test) {
        match runs.last_mut() {
            Some(run) if run.end() + 1 == place => *run = *run.start()..=place,
            _ => runs.push(place..=place),
        }
    }
    runs
}

/// Written as `[3..5][9..9]`, which no spreadsheet takes for a date or a number.
fn parse_runs(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let run = |text: &str| {
        let (first, last) = text.strip_prefix('[')?.strip_suffix(']')?.split_once("..")?;
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    text.split_inclusive(']').map(run).collect()
}

#[derive(Debug, PartialEq, Eq)]
pub enum RowError {
    NewerFormat(u64),
    Malformed(String),
}

/// A spreadsheet would take text that starts with one of these for a formula, so it gets a `'`.
const GUARDED: [char; 5] = ['=', '+', '-', '@', '\''];

fn needs_guard(text: &str) -> bool {
    text.trim_start().starts_with(GUARDED)
}

impl<'a> Row<'a> {
    /// A row that counts one event of a process, with no stack.
    pub fn event(status: Status, detail: impl Into<Cow<'a, str>>) -> Self {
        let numbers = Numbers { count: 1, ..Numbers::default() };
        let (call_stack, detail) = ("".into(), detail.into());
        Self {
            kind: Kind::Host,
            call_stack,
            status: Ok(status),
            numbers,
            label: "",
            test: "",
            package: "",
            command: "".into(),
            detail,
            on_failure: OnFailure::Unknown,
            scope: "".into(),
            test_frames: Vec::new(),
            root: "".into(),
            is_blame_unknown: false,
        }
    }

    /// Reads a row from its fields. `field` gives `None` for a column that the file lacks.
    pub fn parse(
        field: impl Fn(Column) -> Option<&'a str>,
        whole_number: fn(&str) -> Option<u64>,
    ) -> Result<Self, RowError> {
        let text = |column| {
            let text = field(column).unwrap_or(EMPTY).trim();
            text.strip_prefix('\'').filter(|rest| needs_guard(rest)).map_or(text, str::trim_start)
        };
        let bad = |column: Column, expected: &str| {
            let start: String = text(column).chars().take(40).collect();
            RowError::Malformed(format!("{} is {start:?}, not {expected}", column.name()))
        };
        let number = |column| match text(column) {
            "" => Ok(None),
            digits => (whole_number(digits).map(Some))
                .ok_or_else(|| bad(column, "a whole number in plain digits")),
        };
        let kind = super::kind_named(text(Column::Kind));
        match number(Column::Format)? {
            // A spreadsheet's row of totals also has a number here, but no kind.
            Some(newer) if newer > FORMAT && kind.is_some() => {
                return Err(RowError::NewerFormat(newer));
            }
            None if field(Column::Format).is_some() => {
                return Err(RowError::Malformed("the row is cut short".into()));
            }
            _ => {}
        }
        let status = match field(Column::Status).map(|_| text(Column::Status)) {
            None => Ok(Status::Uncovered),
            Some("") => return Err(bad(Column::Status, "a status such as uncovered")),
            Some(name) => Status::named(name).ok_or(name),
        };
        Ok(Self {
            kind: kind.ok_or_else(|| bad(Column::Kind, "HOST or DEVICE"))?,
            call_stack: text(Column::CallStack).into(),
            status,
            numbers: Numbers {
                count: number(Column::Count)?.unwrap_or(1),
                bytes: number(Column::Bytes)?,
                max_bytes: number(Column::MaxBytes)?,
                most_bytes: number(Column::MostBytes)?,
                peak_bytes: number(Column::PeakBytes)?,
                gap_bytes: number(Column::GapBytes)?,
                reserved_bytes: number(Column::ReservedBytes)?,
                lower_bound: number(Column::LowerBound)?.is_some_and(|flag| flag != 0),
            },
            label: text(Column::Label),
            test: text(Column::Test),
            package: text(Column::Package),
            command: text(Column::Command).into(),
            detail: text(Column::Detail).into(),
            // A later release may know more ways to fail.
            on_failure: OnFailure::named(text(Column::OnFailure)).unwrap_or(OnFailure::Unknown),
            scope: text(Column::Scope).into(),
            test_frames: parse_runs(text(Column::TestFrames))
                .ok_or_else(|| bad(Column::TestFrames, "a list such as [2..5][9..9]"))?,
            root: text(Column::Root).into(),
            is_blame_unknown: !text(Column::Blame).is_empty(),
        })
    }

    fn field<'s>(&'s self, column: Column) -> Cow<'s, str> {
        let number =
            |number: Option<u64>| number.map_or("".into(), |number| number.to_string().into());
        let text = |text: &'s str| match visible(text) {
            shown if needs_guard(&shown) => format!("'{shown}").into(),
            shown => shown,
        };
        match column {
            Column::Kind => self.kind.as_str().into(),
            // Each frame was made visible once, which is far less text than all stacks.
            Column::CallStack if !needs_guard(&self.call_stack) => self.call_stack.as_ref().into(),
            Column::CallStack => text(&self.call_stack),
            Column::Status => text(self.status.map_or_else(|later| later, |known| known.name())),
            Column::Count => number(Some(self.numbers.count)),
            Column::Bytes => number(self.numbers.bytes),
            Column::MaxBytes => number(self.numbers.max_bytes),
            Column::Label => text(self.label),
            Column::Test => text(self.test),
            Column::PeakBytes => number(self.numbers.peak_bytes),
            Column::GapBytes => number(self.numbers.gap_bytes),
            Column::ReservedBytes => number(self.numbers.reserved_bytes),
            Column::LowerBound => number(self.numbers.lower_bound.then_some(1)),
            Column::Package => text(self.package),
            Column::Command => text(&self.command),
            Column::Detail => text(&self.detail),
            Column::MostBytes => number(self.numbers.most_bytes),
            Column::OnFailure => self.on_failure.name().into(),
            Column::Scope => text(&self.scope),
            Column::TestFrames => self
                .test_frames
                .iter()
                .map(|run| format!("[{}..{}]", run.start(), run.end()))
                .collect(),
            Column::Root => text(&self.root),
            Column::Blame => if self.is_blame_unknown { "unknown" } else { "" }.into(),
            Column::Format => number(Some(FORMAT)),
        }
    }
}

/// Writes rows, one to a line: no field holds a line break.
pub struct Writer<'a, W: Write> {
    out: BufWriter<W>,
    columns: &'a [Column],
    csv: csv_core::Writer,
    scratch: Vec<u8>,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(out: W, columns: &'a [Column]) -> Self {
        // A spreadsheet may split on `;` as well, and would find a formula after it. Every field
        // that holds the comment character is quoted.
        let csv = csv_core::WriterBuilder::new().comment(Some(b';')).build();
        Self { out: BufWriter::with_capacity(1 << 16, out), columns, csv, scratch: Vec::new() }
    }

    pub fn write(&mut self, row: &Row<'_>) -> io::Result<()> {
        let mut fields = Vec::from_iter(self.columns.iter().map(|&column| row.field(column)));
        fit(&mut fields);
        for (number, field) in (1..).zip(fields) {
            // Room for a field of nothing but quotes, its own quotes, and what ends it.
            self.scratch.resize(self.scratch.len().max(2 * field.len() + 4), 0);
            let (_, _, text) = self.csv.field(field.as_bytes(), &mut self.scratch);
            let (_, end) = match number == self.columns.len() {
                true => self.csv.terminator(&mut self.scratch[text..]),
                false => self.csv.delimiter(&mut self.scratch[text..]),
            };
            self.out.write_all(&self.scratch[..text + end])?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Shortens the longest fields of a row that a reader would refuse. Two that differ still do.
fn fit(fields: &mut [Cow<'_, str>]) {
    // Each quote is doubled, and a field gets two more and a comma.
    let is_too_long = |fields: &[Cow<'_, str>]| {
        let sum = |each: fn(&str) -> usize| fields.iter().map(|it| each(it) + 3).sum::<usize>();
        sum(|it| 2 * it.len()) > ROW_BYTES
            && sum(|it| it.len() + it.matches('"').count()) > ROW_BYTES
    };
    while is_too_long(fields)
        && let Some(longest) = fields.iter_mut().max_by_key(|field| field.len())
    {
        let (kept, checksum) =
            (longest.floor_char_boundary(64 << 10), crc32fast::hash(longest.as_bytes()));
        *longest = format!("{}… [cut, {checksum:08x}]", &longest[..kept]).into();
    }
}

/// The header line, with its line break.
pub fn header(columns: &[Column]) -> String {
    columns.iter().map(|column| column.name()).collect::<Vec<_>>().join(",") + "\n"
}
