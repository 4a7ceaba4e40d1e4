//! Whether a run is whole, and what is missing if it is not.

use serde::Serialize;

use crate::console;
use crate::model::{Note, Processes, Run};
use crate::words::{counted, few};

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
    /// False if some stacks could not be judged, which a warning then explains.
    pub judged: bool,
}

impl Health {
    pub fn of(run: &Run) -> Self {
        let Processes { started, finished, killed, packages, .. } = &run.processes;
        let message = |Note { message, times, .. }: &Note| match times {
            1 => message.to_string(),
            times => format!("{message} ({times} times)"),
        };
        let mut problems = Vec::from_iter(run.losses.iter().map(message));
        problems.extend(killed.iter().map(|Note { message: program, times, .. }| {
            let program = if program.is_empty() { "a program" } else { program };
            format!(
                "{program} was killed or aborted, or ended without our seeing it ({}), so it may have allocated more than was recorded",
                counted(*times, "run")
            )
        }));
        let ended = killed.iter().map(|it| it.times).fold(*finished, u64::saturating_add);
        if *started != ended {
            problems.push(format!("rows are missing: {started} started and {ended} ended; record again, or use the whole file"));
        }
        let mut warnings = Vec::from_iter(run.warnings.iter().map(message).chain(unjudged(run)));
        warnings.dedup();
        let packages = packages.iter().map(|package| package.to_string()).collect();
        Self { processes: *started, packages, problems, warnings, judged: run.unjudged.is_empty() }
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

/// What could not be judged, and how to mend that.
pub fn unjudged(run: &Run) -> Option<String> {
    (!run.unjudged.is_empty()).then(|| {
        format!(
            "the project in {} could not be read, so its test code and its path dependencies count as the product's; run this in a checkout of it, or record with `retry-coverage run`, whose CSV stands alone",
            few(run.unjudged.iter().map(|root| &**root))
        )
    })
}
