//! The CSV record: the one definition that writer and reader share.

use std::borrow::Cow;
use std::io;

use super::text::{visible, whole_number};
use crate::Kind;

/// In the last column of every row, so that a row which was cut short shows. It rises only if
/// a column changes its meaning; new columns and statuses leave it alone.
pub const FORMAT: u64 = 1;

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
    Format "format",
);

named!(Status:
    Started "started", Finished "finished", Killed "killed", Incomplete "incomplete",
    Warning "warning", Usage "usage", Timeline "timeline", Covered "covered", Nested "nested",
    Skipped "skipped", Uncovered "uncovered", Leaked "leaked",
);

impl Status {
    /// Whether `detail` is a message or a name, so that rows which differ in it stay apart.
    pub fn is_note(self) -> bool {
        matches!(self, Self::Incomplete | Self::Warning | Self::Started | Self::Killed)
    }
}

/// A size of `None` is unknown, which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Numbers {
    pub count: u64,
    pub bytes: Option<u64>,
    pub max_bytes: Option<u64>,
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

    /// Joins different stacks, whose holdings at one moment add up.
    pub fn add(&mut self, other: Self) {
        self.join(other, sum);
    }

    fn join(&mut self, other: Self, held: fn(Option<u64>, Option<u64>) -> Option<u64>) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = sum(self.bytes, other.bytes);
        self.max_bytes = self.max_bytes.max(other.max_bytes);
        self.peak_bytes = held(self.peak_bytes, other.peak_bytes);
        self.gap_bytes = held(self.gap_bytes, other.gap_bytes);
        self.reserved_bytes = held(self.reserved_bytes, other.reserved_bytes);
        self.lower_bound |= other.lower_bound;
    }
}

fn sum(first: Option<u64>, second: Option<u64>) -> Option<u64> {
    first.into_iter().chain(second).reduce(u64::saturating_add)
}

/// Whether a thread's name is one that the test harness gives.
pub fn is_test_name(name: &str) -> bool {
    !matches!(name, "" | "main") && !name.contains(['-', ' '])
}

/// Orders the names that a row could give as its `test`. The greatest is kept.
pub fn test_rank(name: &str) -> (bool, &str) {
    (is_test_name(name), name)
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
    pub detail: Cow<'a, str>,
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
            detail,
        }
    }

    /// Reads a row from its fields. `field` gives `None` for a column that the file lacks.
    pub fn parse(field: impl Fn(Column) -> Option<&'a str>) -> Result<Self, RowError> {
        let text = |column| {
            let text = field(column).unwrap_or_default().trim();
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
                peak_bytes: number(Column::PeakBytes)?,
                gap_bytes: number(Column::GapBytes)?,
                reserved_bytes: number(Column::ReservedBytes)?,
                lower_bound: number(Column::LowerBound)?.is_some_and(|flag| flag != 0),
            },
            label: text(Column::Label),
            test: text(Column::Test),
            package: text(Column::Package),
            detail: text(Column::Detail).into(),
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
            Column::Detail => text(&self.detail),
            Column::Format => number(Some(FORMAT)),
        }
    }

    /// Writes one line: no field holds a line break.
    pub fn write(&self, out: &mut impl io::Write) -> io::Result<()> {
        for (index, &column) in Column::ALL.iter().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            // A spreadsheet may split on `;` as well, and would find a formula after it.
            match self.field(column) {
                field if memchr::memchr3(b',', b'"', b';', field.as_bytes()).is_some() => {
                    write!(out, "\"{}\"", field.replace('"', "\"\""))?;
                }
                field => out.write_all(field.as_bytes())?,
            }
        }
        out.write_all(b"\n")
    }
}

/// The header line, with its line break.
pub fn header() -> String {
    Column::ALL.iter().map(|column| column.name()).collect::<Vec<_>>().join(",") + "\n"
}
