//! The CSV as a user's script reads it: by column name, with none of the library's code.

use std::ops::Deref;
use std::path::Path;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Row {
    pub kind: String,
    pub call_stack: String,
    pub status: String,
    pub count: u64,
    pub bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    pub label: String,
    pub test: String,
    pub peak_bytes: Option<u64>,
    pub gap_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    pub detail: String,
}

impl Row {
    /// Innermost first. Right as long as no function's name holds an arrow.
    pub fn frames(&self) -> Vec<&str> {
        self.call_stack.split(" -> ").collect()
    }
}

#[derive(Clone, Debug)]
pub struct Rows(Vec<Row>);

impl Rows {
    /// Panics on a torn row or a second header.
    pub fn read(path: &Path) -> Self {
        Self(csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect())
    }

    pub fn filter(&self, keep: impl Fn(&Row) -> bool) -> Self {
        Self(self.iter().filter(|row| keep(row)).cloned().collect())
    }

    pub fn kind(&self, kind: &str) -> Self {
        self.filter(|row| row.kind == kind)
    }

    pub fn status(&self, status: &str) -> Self {
        self.filter(|row| row.status == status)
    }

    pub fn label(&self, label: &str) -> Self {
        self.filter(|row| row.label == label)
    }

    /// The rows whose stack mentions `function`.
    pub fn through(&self, function: &str) -> Self {
        self.filter(|row| row.call_stack.contains(function))
    }

    /// The sums of `count` and of `bytes`.
    pub fn totals(&self) -> (u64, u64) {
        let bytes = self.iter().filter_map(|row| row.bytes).sum();
        (self.iter().map(|row| row.count).sum(), bytes)
    }

    /// The one row.
    #[track_caller]
    pub fn only(&self) -> Row {
        assert_eq!(self.len(), 1, "{self:#?}");
        self[0].clone()
    }
}

impl Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.0
    }
}
