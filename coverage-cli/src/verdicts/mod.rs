//! Verdicts, and the file that keeps them for a resumed campaign and for the report.

pub mod damage;
mod trial;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use retry_coverage::Kind;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{console, files, site_name};
pub use trial::{Cause, Done, Finding, Leak, Seen, Verdict};

pub const DEFAULT_FILE: &str = "retry-coverage-verdicts.json";
const FORMAT: u64 = 2;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    pub tried: u64,
    pub all: u64,
}

impl Share {
    pub fn of(tried: usize, all: usize) -> Self {
        Self { tried: tried as u64, all: all as u64 }
    }
}

impl std::ops::AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        *self = Self { tried: self.tried + other.tried, all: self.all + other.all };
    }
}

/// How much of the control run was made to fail.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    pub lines: Share,
    pub callers: Share,
    pub stacks: Share,
    pub requests: Share,
    /// Trials in which no request failed.
    pub not_reached: u64,
    /// Trials with a good verdict whose process ended early, or kept blocks that no control run has.
    pub unchecked_for_leaks: u64,
    /// Whether some of standard output differs between control runs, and so was not compared.
    pub output_varies: bool,
}

/// A line that allocates, and its verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TriedLine {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub verdict: Verdict,
    pub covered: bool,
    /// Its requests in the control run, and the largest of them.
    pub count: u64,
    pub max_bytes: u64,
    pub test: Option<String>,
    pub leaked_bytes: u64,
    /// Of one trial.
    pub seconds: f64,
    // Format 1 has none of the rest.
    #[serde(default)]
    pub trials: usize,
    #[serde(default)]
    pub stacks: Share,
    #[serde(default)]
    pub replay: String,
    /// Worst first.
    #[serde(default)]
    pub findings: Vec<Finding>,
}

impl TriedLine {
    /// Worst first.
    fn rank(&self) -> impl Ord + use<> {
        (self.findings.first().map_or(Cause::NotReached, |it| it.seen.cause), self.verdict)
    }

    /// Joins the covered and the uncovered requests of one line.
    pub fn merge(&mut self, mut other: Self) {
        if other.rank() < self.rank() {
            std::mem::swap(self, &mut other);
        }
        (self.count, self.trials) = (self.count + other.count, self.trials + other.trials);
        self.max_bytes = self.max_bytes.max(other.max_bytes);
        self.leaked_bytes = self.leaked_bytes.max(other.leaked_bytes);
        self.stacks += other.stacks;
        self.findings.append(&mut other.findings);
    }
}

/// A site, with the verdict, the place and the test of its worst line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tried {
    pub kind: String,
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub verdict: Verdict,
    /// The requests in the control run that its verdict stands for.
    pub count: u64,
    /// The one test that was run, if the command could be narrowed to it.
    pub test: Option<String>,
    /// The most that a trial left live at exit, beyond what the control runs left.
    pub leaked_bytes: u64,
    /// Whether the baseline accepts a bad verdict here.
    pub accepted: bool,
    pub replay: String,
    pub seconds: f64,
    /// Largest first. Release 1 tried one line of each site, and wrote none here.
    #[serde(default)]
    pub lines: Vec<TriedLine>,
}

impl Tried {
    pub fn of(kind: Kind, function: &str, lines: Vec<TriedLine>) -> Option<Self> {
        let TriedLine { file, line, verdict, test, replay, .. } =
            lines.iter().min_by_key(|it| it.rank())?.clone();
        Some(Self {
            kind: kind.to_string(),
            function: function.to_owned(),
            file,
            line,
            verdict,
            count: lines.iter().map(|line| line.count).sum(),
            test,
            leaked_bytes: lines.iter().map(|line| line.leaked_bytes).max().unwrap_or(0),
            accepted: false,
            replay,
            seconds: lines.iter().map(|line| line.seconds).sum(),
            lines,
        })
    }

    /// Worst first.
    pub fn findings(&self) -> Vec<&Finding> {
        let mut findings = Vec::from_iter(self.lines.iter().flat_map(|line| &line.findings));
        findings.sort_by_key(|it| it.seen.cause);
        findings
    }

    pub fn has_covered_line(&self) -> bool {
        self.lines.is_empty() || self.lines.iter().any(|line| line.covered)
    }

    pub fn is_worst_line_covered(&self) -> bool {
        self.lines.iter().min_by_key(|line| line.verdict).is_none_or(|line| line.covered)
    }

    pub fn max_bytes(&self) -> u64 {
        self.lines.first().map_or(0, |line| line.max_bytes)
    }

    pub fn id(&self) -> (&str, String) {
        (&self.kind, site_name::id(&self.function, self.file.as_deref()))
    }

    pub fn place(&self) -> String {
        site_name::place(self.file.as_deref(), self.line)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Campaign {
    format: u64,
    /// The command, its options and its builds. Verdicts hold only while this stays the same.
    pub subject: String,
    /// False while it runs, and after an interruption.
    pub complete: bool,
    pub covered_sites: usize,
    /// Of the command, the control runs included.
    pub runs: usize,
    #[serde(default)]
    pub extent: Extent,
    pub sites: Vec<Tried>,
    /// Until it is complete: the trials so far, by the word that names each one's failure.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub done: BTreeMap<String, Done>,
}

impl Campaign {
    pub fn new(subject: String) -> Self {
        Self { format: FORMAT, subject, ..Self::default() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        read(path, FORMAT, "inject")
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write(path, |out| Ok(serde_json::to_writer_pretty(out, self)?))
    }

    /// Replaces earlier verdicts on the same sites.
    pub fn add(&mut self, new: Vec<Tried>) {
        let ids = foldhash::HashSet::from_iter(new.iter().map(Tried::id));
        self.sites.retain(|earlier| !ids.contains(&earlier.id()));
        self.sites.extend(new);
        self.sites.sort_by(|a, b| {
            (a.verdict, b.max_bytes(), &a.function, &a.kind).cmp(&(
                b.verdict,
                a.max_bytes(),
                &b.function,
                &b.kind,
            ))
        });
    }

    /// The sites that have a covered line.
    pub fn covered(&self) -> impl Iterator<Item = &Tried> {
        self.sites.iter().filter(|site| site.has_covered_line())
    }

    pub fn proven(&self) -> usize {
        self.covered().filter(|site| site.verdict.is_good()).count()
    }
}

/// `verb` is the command that writes such files.
fn read<T: DeserializeOwned>(path: &Path, format: u64, verb: &str) -> Result<T> {
    let read = || {
        let value: serde_json::Value = serde_json::from_str(&files::read_text(path)?)?;
        ensure!(
            value["format"].as_u64() <= Some(format),
            "it is from a later release; upgrade retry-coverage-cli"
        );
        Ok(serde_json::from_value(value)?)
    };
    read().with_context(|| format!("cannot use the verdicts in {}; move the file away, and `retry-coverage {verb}` makes a new one", path.display()))
}

/// What experiments have shown.
#[derive(Default)]
pub struct Proofs {
    pub campaign: Option<Campaign>,
    pub damaged: Vec<damage::Finding>,
}

#[derive(clap::Args)]
pub struct Files {
    /// Verdicts from `inject`, one file per shard [default: retry-coverage-verdicts.json, unless the CSV is newer]
    #[arg(long, value_name = "FILE")]
    verdicts: Vec<PathBuf>,
    /// Findings from `damage` [default: retry-coverage-damage.json, unless the CSV is newer]
    #[arg(long, value_name = "FILE")]
    damage: Vec<PathBuf>,
}

impl Files {
    pub fn load(&self, inputs: &[PathBuf]) -> Result<Proofs> {
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let or_default = |given: &[PathBuf], file: &str, flag: &str| match changed(file.as_ref()) {
            time if time.is_none() || !given.is_empty() => given.to_vec(),
            time if inputs.iter().all(|input| changed(input) <= time) => vec![file.into()],
            _ => {
                console::note(format_args!(
                    "{file} is older than the data; name it with {flag} to show it"
                ));
                Vec::new()
            }
        };
        let mut damaged = Vec::new();
        for path in or_default(&self.damage, damage::DEFAULT_FILE, "--damage") {
            damaged.extend(read::<damage::Results>(&path, damage::FORMAT, "damage")?.sites);
        }
        let paths = or_default(&self.verdicts, DEFAULT_FILE, "--verdicts");
        let mut all: Option<Campaign> = None;
        for path in &paths {
            let (shard, all) = (Campaign::read(path)?, all.get_or_insert_default());
            all.add(shard.sites);
            all.covered_sites =
                all.covered_sites.max(shard.covered_sites).max(all.covered().count());
        }
        Ok(Proofs { campaign: all, damaged })
    }
}
