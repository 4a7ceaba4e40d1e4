//! The lines that a change has added, less those that it only moved or reworded.

mod git;
mod rewording;
mod tokens;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};

use crate::analysis::Analysis;
use crate::analysis::parts::Part;
use crate::input::checkout::Checkout;

/// Line numbers by file.
#[derive(Default)]
pub struct NewLines(HashMap<String, HashSet<u32>>);

/// Lines that were replaced by others. Either side may be empty.
pub struct Hunk {
    /// As it is called now.
    file: String,
    removed: Vec<String>,
    added: Vec<String>,
    /// The number of the first line in `added`.
    start: u32,
}

impl NewLines {
    pub fn since(revision: &str, analysis: &Analysis<'_>) -> Result<Self> {
        let sites = || analysis.sites.iter().chain(&analysis.aborts);
        ensure!(
            sites().next().is_none() || sites().any(|site| site.line().is_some()),
            "--since needs line numbers, and this run has none; set `debug = \"line-tables-only\"` in the Cargo profile"
        );
        let checkout = match Checkout::of(&analysis.frames) {
            None if sites().next().is_none() => return Ok(Self::default()),
            found => found.context("--since needs the source of this run's sites, and none of it is here; run it in the project")?,
        };
        let mut new = Self::default();
        for (file, line) in rewording::new_lines(&git::hunks(checkout.root(), revision)?) {
            new.0.entry(file.to_owned()).or_default().insert(line);
        }
        Ok(new)
    }

    pub fn holds(&self, part: &Part<'_>) -> bool {
        part.file.zip(part.line).is_some_and(|(file, line)| {
            self.0.get(file.trim_start_matches("./")).is_some_and(|lines| lines.contains(&line))
        })
    }
}
