//! Verdicts, and the file that keeps them for a resumed campaign and for the report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::site_name::Language;
use crate::{console, files, site_name};

pub const DEFAULT_FILE: &str = "retry-coverage-verdicts.json";
const FORMAT: u64 = 1;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Aborted,
    Hung,
    Failed,
    NotReached,
    Returned,
    Recovered,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Aborted => "aborted",
            Self::Hung => "hung",
            Self::Failed => "failed",
            Self::NotReached => "not-reached",
            Self::Returned => "returned",
            Self::Recovered => "recovered",
        }
    }

    pub fn is_bad(self) -> bool {
        self < Self::NotReached
    }

    pub fn is_good(self) -> bool {
        self > Self::NotReached
    }

    pub fn advice(self, file: Option<&str>, is_covered: bool) -> &'static str {
        match self {
            Self::Aborted if Language::of(file) == Language::C => {
                "The process died. Check for null, or catch `std::bad_alloc`, and return the error."
            }
            Self::Aborted => {
                "The process died. Allocate with `try_reserve`, or take a page from the pool, and return the error."
            }
            Self::Hung => {
                "The time limit passed. Look for a wait or a loop that the failure never ends."
            }
            Self::Failed if !is_covered => {
                "The error was not returned: the product panicked or exited, or a test saw a wrong result."
            }
            Self::Failed => {
                "A test failed. Look for state that the failed attempt changed, or an error that is not retried."
            }
            Self::NotReached => {
                "The failure never fired, so nothing is proven. The site ran differently this time, its scope allocates nothing, or its pool does not call `check_alloc`."
            }
            Self::Returned | Self::Recovered => "",
        }
    }
}

/// A line that allocates, and its verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TriedLine {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub verdict: Verdict,
    pub covered: bool,
    /// Its requests in the clean run, and the largest of them.
    pub count: u64,
    pub max_bytes: u64,
    pub test: Option<String>,
    pub leaked_bytes: u64,
    pub seconds: f64,
}

/// A site, with the verdict, the place and the test of its worst line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tried {
    pub kind: String,
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub verdict: Verdict,
    /// The requests in the clean run that its verdict stands for.
    pub count: u64,
    /// The one test that was run, if the command could be narrowed to it.
    pub test: Option<String>,
    /// What a recovered run left live at exit, beyond what the clean run left.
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
    /// Of the command, the clean one included.
    pub runs: usize,
    pub sites: Vec<Tried>,
}

impl Campaign {
    pub fn new(subject: String) -> Self {
        Self { format: FORMAT, subject, ..Self::default() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let value: serde_json::Value = serde_json::from_str(&files::read_text(path)?)?;
            ensure!(
                value["format"].as_u64() <= Some(FORMAT),
                "it is from a later release; upgrade retry-coverage-cli"
            );
            Ok(serde_json::from_value(value)?)
        };
        read().with_context(|| format!("cannot use the verdicts in {}; move the file away, and `retry-coverage inject` makes a new one", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write(path, |out| Ok(serde_json::to_writer_pretty(out, self)?))
    }

    /// Replaces an earlier verdict on the same site.
    pub fn add(&mut self, tried: Tried) {
        self.sites.retain(|earlier| earlier.id() != tried.id());
        self.sites.push(tried);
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

#[derive(clap::Args)]
pub struct Files {
    /// Verdicts from `inject`, one file per shard [default: retry-coverage-verdicts.json, unless the CSV is newer]
    #[arg(long, value_name = "FILE")]
    verdicts: Vec<PathBuf>,
}

impl Files {
    pub fn load(&self, inputs: &[PathBuf]) -> Result<Option<Campaign>> {
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let mut paths = self.verdicts.clone();
        if let (true, default @ Some(_)) = (paths.is_empty(), changed(DEFAULT_FILE.as_ref())) {
            if inputs.iter().all(|input| changed(input) <= default) {
                paths.push(DEFAULT_FILE.into());
            } else {
                console::note(format_args!(
                    "{DEFAULT_FILE} is older than the data; name it with --verdicts to show it"
                ));
            }
        }
        let mut all: Option<Campaign> = None;
        for path in &paths {
            let (shard, all) = (Campaign::read(path)?, all.get_or_insert_default());
            shard.sites.into_iter().for_each(|site| all.add(site));
            all.covered_sites =
                all.covered_sites.max(shard.covered_sites).max(all.covered().count());
        }
        Ok(all)
    }
}
