//! What stands in for `csv.rs` in the preload library, which leaves only journals.

use std::fs::File;
use std::path::Path;

pub fn write_rows(_: &Path) -> Option<()> {
    Some(())
}

/// An empty journal reads as one that could not be written.
pub fn admit_loss(journal: &Path, _: &str) -> Option<()> {
    File::create_new(journal).map(drop).ok()
}
