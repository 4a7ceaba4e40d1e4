//! The trackers: how each is started, and what it says it recorded.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use retry_coverage_bench::PASS_FRAME;

use crate::build::Workshop;

pub const CSV: &str = "out.csv";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Tool {
    Untracked,
    Ours,
    /// Ours, under `retry-coverage run`
    Run,
    /// The untracked program, under `retry-coverage run`
    Preload,
    /// Ours, with RETRY_COVERAGE_UNWINDER=portable
    Portable,
    /// `backtrace::trace` and dashmap
    Backtrace,
    Dhat,
    Heaptrack,
}

impl Tool {
    pub fn binary(self) -> &'static str {
        match self {
            Self::Untracked | Self::Heaptrack | Self::Preload => "untracked",
            Self::Ours | Self::Run | Self::Portable => "ours",
            Self::Backtrace => "with-backtrace",
            Self::Dhat => "with-dhat",
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Ours | Self::Run | Self::Preload)
    }

    pub fn command(self, workshop: &Workshop, cli: &Path, binary: &Path) -> Command {
        let mut command = workshop.command(match self {
            Self::Heaptrack => Path::new("heaptrack"),
            Self::Run | Self::Preload => cli,
            _ => binary,
        });
        match self {
            Self::Ours => command.env("RETRY_COVERAGE_OUT", CSV),
            Self::Run | Self::Preload => command.args(["run", "-o", CSV, "--"]).arg(binary),
            Self::Portable => {
                command.env("RETRY_COVERAGE_OUT", CSV).env("RETRY_COVERAGE_UNWINDER", "portable")
            }
            // With a display, heaptrack ends by opening its window.
            Self::Heaptrack => command
                .args(["--output", "heaptrack"])
                .arg(binary)
                .env_remove("DISPLAY")
                .env_remove("WAYLAND_DISPLAY"),
            Self::Untracked | Self::Backtrace | Self::Dhat => &mut command,
        };
        command
    }
}

/// The uncovered allocations in our CSV that a workload made.
pub fn recorded_by_us(csv: &Path) -> Result<u64> {
    count_rows(csv, |status, stack| status == "uncovered" && stack.contains(PASS_FRAME))
}

/// Sums `count` over the rows with a wanted status and stack. Incomplete data is an error.
pub fn count_rows(csv: &Path, wanted: impl Fn(&str, &str) -> bool) -> Result<u64> {
    let mut reader = csv::Reader::from_path(csv).with_context(|| format!("cannot read {csv:?}"))?;
    let head = reader.headers()?.clone();
    let column = |name| head.iter().position(|found| found == name).context("a column is missing");
    let (status, stack, count) = (column("status")?, column("call_stack")?, column("count")?);
    let mut sum = 0;
    for row in reader.records() {
        let row = row?;
        if matches!(&row[status], "incomplete" | "killed") {
            bail!("{csv:?} is incomplete: {row:?}");
        }
        if wanted(&row[status], &row[stack]) {
            sum += row[count].parse::<u64>()?;
        }
    }
    Ok(sum)
}

/// All the allocations of the process, from heaptrack's closing statistics.
pub fn recorded_by_heaptrack(stderr: &str) -> Result<u64> {
    let count = stderr.lines().find_map(|line| line.trim().strip_prefix("allocations:"));
    Ok(count.with_context(|| format!("heaptrack gave no count:\n{stderr}"))?.trim().parse()?)
}
