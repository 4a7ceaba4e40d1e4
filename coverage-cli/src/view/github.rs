//! GitHub Actions: annotations on a pull request, and the job's summary.

use std::fs::OpenOptions;
use std::io::Write;

use anyhow::{Context, Result};

use super::gate::COVER;
use crate::console;
use crate::gate::Outcome;

pub fn annotations(outcome: &Outcome<'_>) -> String {
    // Text from a dataset holds no line breaks.
    let message = |text: &str| text.replace('%', "%25");
    let property = |text: &str| message(text).replace(':', "%3A").replace(',', "%2C");
    let at_sites = outcome.findings.iter().map(|finding| {
        let site = finding.site;
        let file = site
            .file()
            .map(|file| format!("file={},line={},", property(file), site.line().unwrap_or(1)));
        let text = format!("{}: {COVER}, or accept it in the baseline.", site.function);
        format!(
            "::error {}title={}::{}\n",
            file.unwrap_or_default(),
            property(&finding.title()),
            message(&text)
        )
    });
    at_sites
        .chain(
            outcome
                .missed
                .iter()
                .map(|missed| format!("::error title=Retry coverage::{}\n", message(missed))),
        )
        .collect()
}

pub fn add_to_summary(markdown: &str) -> Result<()> {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else {
        console::warn("GITHUB_STEP_SUMMARY is not set, so --github writes no summary");
        return Ok(());
    };
    let append =
        || OpenOptions::new().create(true).append(true).open(&path)?.write_all(markdown.as_bytes());
    append().with_context(|| format!("cannot write the job's summary, {}", path.display()))
}
