//! Whether a dataset is whole, and what is missing if it is not.

use retry_coverage::format::row::Status;
use serde::Serialize;

use crate::console;
use crate::input::dataset::{Dataset, Entry};
use crate::words::counted;

/// What follows from incomplete data, in every view.
pub const DOUBT: &str = "Sites may be missing, and the true share covered may be higher or lower.";

#[derive(Debug, Default, Serialize)]
pub struct Health {
    pub processes: u64,
    /// The Cargo packages whose tests recorded.
    pub packages: Vec<String>,
    /// Each reason that the data is incomplete.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Health {
    pub fn of(data: &Dataset) -> Self {
        let count = |status| {
            data.with_status(status)
                .fold(0, |sum: u64, entry| sum.saturating_add(entry.numbers().count))
        };
        let message = |entry: &Entry| match entry.numbers().count {
            1 => entry.detail.to_string(),
            times => format!("{} ({times} times)", entry.detail),
        };
        let mut problems: Vec<_> = data.with_status(Status::Incomplete).map(message).collect();
        problems.extend(data.with_status(Status::Killed).map(|entry| {
            let program = if entry.detail.is_empty() { "a program" } else { &entry.detail };
            format!(
                "{program} was killed or aborted ({}), so it may have allocated more than was recorded",
                counted(entry.numbers().count, "run")
            )
        }));
        let (started, ended) =
            (count(Status::Started), count(Status::Finished).saturating_add(count(Status::Killed)));
        if started != ended {
            problems.push(format!("rows are missing: {started} started and {ended} ended; record again, or use the whole file"));
        }
        let mut warnings: Vec<_> = data.with_status(Status::Warning).map(message).collect();
        let later = data.entries.iter().filter_map(|entry| entry.status.as_ref().err());
        warnings.extend(later.map(|status| format!("rows with the unknown status {status:?} are not shown; a later retry-coverage-cli may know it")));
        warnings.dedup();
        let packages = data.with_status(Status::Started).map(|entry| entry.detail.to_string());
        let packages = packages.filter(|package| !package.is_empty()).collect();
        Self { processes: started, packages, problems, warnings }
    }

    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
    }

    pub fn tell(&self) {
        self.problems
            .iter()
            .for_each(|problem| console::warn(format_args!("the data is incomplete: {problem}")));
        self.warnings.iter().for_each(console::warn);
    }
}
