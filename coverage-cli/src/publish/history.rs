//! `history.json`: the runs that a site keeps. A change to these types needs a new `FORMAT`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use retry_coverage::format::KINDS;
use serde::{Deserialize, Serialize};

use super::{HISTORY, RUNS};
use crate::analysis::Analysis;
use crate::files;

const FORMAT: u64 = 2;
/// When this many runs in a row lack a part, the suite is taken to have shrunk for good.
const SHRUNK_AFTER: usize = 3;

/// Unknown fields are refused, here and below, as saving would lose them.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    format: u64,
    /// Oldest first.
    runs: Vec<Run>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// It names a folder that is deleted one day. Being a number, it cannot name any other.
    pub id: u32,
    pub time: Timestamp,
    pub commit: Option<String>,
    pub r#ref: Option<String>,
    /// Each reason that the data is incomplete.
    pub problems: Vec<String>,
    /// The kinds that had allocations.
    pub kinds: BTreeMap<String, Figures>,
    /// What the last whole run before it saw, and it did not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<String>,
    /// Whether it counts as whole in spite of that. No line joins it to the runs before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_trend: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figures {
    pub percent_of_bytes_covered: Option<f64>,
    pub uncovered_bytes: Option<u64>,
    pub sites: u32,
    pub scopes: u32,
}

pub fn folder_of_run(id: u32) -> PathBuf {
    Path::new(RUNS).join(id.to_string())
}

impl Run {
    pub fn new(
        id: u32,
        analysis: &Analysis<'_>,
        commit: Option<String>,
        r#ref: Option<String>,
    ) -> Self {
        let kinds = KINDS.into_iter().filter_map(|kind| {
            let totals = analysis.totals(kind);
            let share = totals.percent_of_bytes();
            let figures = Figures {
                // Short enough to be read back exactly, and never rounded up to 100.
                percent_of_bytes_covered: share.map(|share| (share * 1e4).floor() / 1e4),
                uncovered_bytes: totals.uncovered.bytes,
                sites: totals.sites as u32,
                scopes: totals.scopes as u32,
            };
            (!totals.is_empty()).then(|| (kind.to_string(), figures))
        });
        let problems = analysis.health.problems.clone();
        let (time, kinds) = (Timestamp::now(), kinds.collect());
        Self { id, time, commit, r#ref, problems, kinds, lacks: Vec::new(), starts_trend: false }
    }

    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
    }

    /// Whether its figures can be set beside those of other runs.
    pub fn is_whole(&self) -> bool {
        self.is_complete() && (self.lacks.is_empty() || self.starts_trend)
    }

    /// Why it is not whole.
    pub fn doubt(&self) -> Option<&'static str> {
        (!self.is_whole()).then(|| if self.is_complete() { "lacks a part" } else { "incomplete" })
    }

    pub fn note_lacks(&mut self, lacks: &[String], earlier: &[Run]) {
        let complete = earlier.iter().rev().filter(|run| run.is_complete());
        let in_a_row = 1 + complete.take_while(|run| !run.is_whole()).count();
        self.lacks = lacks.to_vec();
        self.starts_trend = self.is_complete()
            && !lacks.is_empty()
            && in_a_row >= SHRUNK_AFTER
            && !self.kinds.is_empty();
    }

    pub fn share(&self, kind: &str) -> Option<f64> {
        self.kinds.get(kind)?.percent_of_bytes_covered
    }

    /// Whether the product's code allocated this kind.
    pub fn has_data(&self, kind: &str) -> bool {
        self.kinds.get(kind).is_some_and(|it| it.sites > 0 || it.percent_of_bytes_covered.is_some())
    }
}

impl History {
    /// Empty if `folder` is missing or empty.
    pub fn open(folder: &Path) -> Result<Self> {
        let is_new = folder.symlink_metadata().is_err()
            || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if is_new {
            return Ok(Self { format: FORMAT, runs: Vec::new() });
        }
        let path = folder.join(HISTORY);
        let cannot = || {
            format!(
                "cannot use {}, so the site is unchanged; fix or restore that file, or move {} away to start a new history",
                path.display(),
                folder.display()
            )
        };
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let text = files::read_text(&path).with_context(cannot)?;
        let Header { format } = serde_json::from_str(&text).with_context(cannot)?;
        ensure!(
            (1..=FORMAT).contains(&format),
            "{} has format {format} and this release knows format {FORMAT}, so the site is unchanged; upgrade retry-coverage-cli",
            path.display()
        );
        let history: Self = serde_json::from_str(&text).with_context(cannot)?;
        history.check().with_context(cannot)?;
        Ok(Self { format: FORMAT, ..history })
    }

    fn check(&self) -> Result<()> {
        // Dropping one of two runs with the same id would take the report of both.
        ensure!(self.runs.is_sorted_by(|a, b| a.id < b.id), "the ids of its runs do not rise");
        for run in &self.runs {
            let mut shares = run.kinds.values().filter_map(|kind| kind.percent_of_bytes_covered);
            ensure!(
                shares.all(|share| (0.0..101.0).contains(&share)),
                "run {} has a percentage outside 0 to 100",
                run.id
            );
        }
        Ok(())
    }

    /// Steps over folders that the history does not list, which are not ours to replace.
    pub fn free_id(&self, folder: &Path) -> Result<u32> {
        let last = self.runs.last().map_or(0, |run| run.id);
        (last..=u32::MAX)
            .skip(1)
            .find(|&id| folder.join(folder_of_run(id)).symlink_metadata().is_err())
            .with_context(|| format!("no id is left after run {last}; lower it in {HISTORY}"))
    }

    /// Returns the runs that no longer fit.
    pub fn add(&mut self, run: Run, keep: NonZeroUsize) -> Vec<Run> {
        self.runs.push(run);
        self.runs.drain(..self.runs.len().saturating_sub(keep.get())).collect()
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        files::write_text(&folder.join(HISTORY), &(serde_json::to_string_pretty(self)? + "\n"))
    }
}
