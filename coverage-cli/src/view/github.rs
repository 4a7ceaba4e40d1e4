//! GitHub Actions: annotations on a pull request, and the job's summary.

use std::fs::OpenOptions;
use std::io::Write;

use crate::model::Class;
use anyhow::{Context, Result};
use retry_coverage::format::text::visible;

use super::advice::{BE_FALLIBLE, remedy};
use super::repository::Repository;
use crate::analysis::Analysis;
use crate::analysis::parts::Part;
use crate::console;
use crate::gate::Outcome;

pub fn annotations(analysis: &Analysis<'_>, outcome: &Outcome<'_>) -> String {
    let repository = Repository::of(analysis);
    let message = |text: &str| visible(text).replace('%', "%25");
    let property = |text: &str| message(text).replace(':', "%3A").replace(',', "%2C");
    let at_sites = outcome.findings.iter().map(|finding| {
        let site = finding.site;
        let Part { file, line, .. } = finding.part;
        let file = file.map(|file| repository.path(&site.function, file));
        let file = file.map(|file| format!("file={},line={},", property(&file), line.unwrap_or(1)));
        let fix =
            if site.status == Class::AbortsInScope { BE_FALLIBLE } else { remedy(analysis, site) };
        let text = format!("{}: {fix}.", site.function);
        format!(
            "::error {}title={}::{}\n",
            file.unwrap_or_default(),
            property(&finding.title()),
            message(&text)
        )
    });
    // GitHub shows the first ten errors of a step, so what is wrong with the whole run leads, as one.
    let (thresholds, problems) = (&outcome.thresholds, &analysis.health.problems);
    let of_run = thresholds
        .missed
        .iter()
        .chain(&thresholds.unanswered)
        .chain(outcome.missing())
        .chain(problems);
    let of_run = Vec::from_iter(of_run.map(|text| message(text))).join("%0A");
    let of_run = (!of_run.is_empty()).then(|| format!("::error title=Retry coverage::{of_run}\n"));
    of_run.into_iter().chain(at_sites).collect()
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
