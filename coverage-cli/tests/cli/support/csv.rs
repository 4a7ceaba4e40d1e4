//! CSV text made by hand, apart from the product's own writer.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

/// Fields by column. Any other column is empty.
#[derive(Clone, Debug)]
pub struct Row(BTreeMap<&'static str, String>);

/// One uncovered HOST allocation. `stack` is innermost first, joined by ` -> `.
pub fn row(stack: &str, bytes: u64) -> Row {
    Row::event("uncovered").with("call_stack", stack).with("bytes", bytes).with("max_bytes", bytes)
}

impl Row {
    /// A row with no stack and no sizes, such as `started`.
    pub fn event(status: &str) -> Self {
        let row = Self(BTreeMap::new()).with("kind", "HOST").with("call_stack", "");
        row.with("status", status).with("count", 1)
    }

    pub fn with(mut self, column: &'static str, value: impl Display) -> Self {
        self.0.insert(column, value.to_string());
        self
    }

    pub fn device(self) -> Self {
        self.with("kind", "DEVICE")
    }

    pub fn covered(self) -> Self {
        self.with("status", "covered")
    }
}

/// What one process leaves: the header, `started` on line 2, `rows` from line 3, and `finished`.
pub fn csv(rows: &[Row]) -> String {
    let ends = ["started", "finished"].map(Row::event);
    let rows: Vec<_> = ends[..1].iter().chain(rows).chain(&ends[1..]).collect();
    let columns: BTreeSet<_> = rows.iter().flat_map(|row| row.0.keys().copied()).collect();
    let mut text = Vec::from_iter(columns.iter().copied()).join(",") + ",format\n";
    for row in rows {
        for column in &columns {
            let field = row.0.get(column).map_or("", String::as_str);
            text += &format!("\"{}\",", field.replace('"', "\"\""));
        }
        text += "1\n";
    }
    text
}
