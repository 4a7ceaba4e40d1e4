//! Leaving out the rows of a process whose journal is read too.
//!
//! A process appends its rows and then deletes its journal. If it is killed before that, both stay.
//! Its rows stand together, and the first names the journal.

use std::path::PathBuf;

use retry_coverage::format::journal;
use retry_coverage::format::row::{Row, Status};

pub const CUT_SHORT: &str = "a process was killed while it wrote its rows, so its journal is read \
                             in their place; record again";

pub struct Superseded<'a> {
    journals: &'a [PathBuf],
    /// Whether the last row was such a process's, and not its last.
    pub is_inside: bool,
    was_cut: bool,
}

impl<'a> Superseded<'a> {
    pub fn by(journals: &'a [PathBuf]) -> Self {
        Self { journals, is_inside: false, was_cut: false }
    }

    /// Takes each row in turn, and gives back those that count, without a journal's id.
    pub fn filter<'r>(&mut self, mut row: Row<'r>) -> Option<Row<'r>> {
        if row.status == Ok(Status::Started) {
            let id = Some(std::mem::take(&mut row.test));
            self.was_cut |= self.is_inside;
            self.is_inside = self.journals.iter().any(|path| journal::id_of(path) == id);
        }
        let is_left_out = self.is_inside;
        self.is_inside &= row.status != Ok(Status::Finished);
        (!is_left_out).then_some(row)
    }

    /// Whether the rows of such a process stopped early. Ask at the end of the file.
    pub fn was_cut(&self) -> bool {
        self.was_cut || self.is_inside
    }
}
