//! The site's own page: the latest run, the trend, and every run that is kept.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::Serde;
use minijinja::{Environment, context};
use retry_coverage::Kind;
use retry_coverage::format::KINDS;
use retry_coverage::format::text::visible;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::history::Run;
use super::{alerts, chart};
use crate::analysis::health::DOUBT;
use crate::view::flamegraphs;
use crate::view::page::{CHANGES, FOLDER_SCRIPT, Publication};
use crate::words::{counted, percent};

#[derive(Serialize)]
struct Row {
    id: u32,
    day: String,
    time: String,
    commit: String,
    r#ref: String,
    problems: Vec<String>,
    doubt: Option<&'static str>,
    lacks: Vec<String>,
    cells: Vec<Cell>,
}

/// One kind of one run.
#[derive(Serialize)]
struct Cell {
    kind: &'static str,
    recorded: bool,
    share: Option<String>,
    sites: u32,
    has_scopes: bool,
    /// Against the whole run before it.
    change: Option<String>,
    share_before: Option<String>,
    /// The SVG and the speedscope file.
    files: [String; 2],
}

pub fn render(
    project: &str,
    runs: &[Run],
    alerts: &[String],
    latest: &Publication,
) -> Result<String> {
    let kinds: Vec<_> = KINDS
        .into_iter()
        .filter(|kind| runs.iter().any(|run| run.kinds.contains_key(kind.as_str())))
        .collect();
    let row = |(index, run): (usize, &Run)| {
        let text = |text: &Option<String>| visible(text.as_deref().unwrap_or("")).to_string();
        Row {
            id: run.id,
            day: run.time.strftime("%Y-%m-%d").to_string(),
            time: run.time.strftime("%H:%M").to_string(),
            commit: text(&run.commit),
            r#ref: text(&run.r#ref),
            problems: run.problems.iter().map(|problem| visible(problem).to_string()).collect(),
            doubt: run.doubt(),
            lacks: run.lacks.iter().map(|lack| visible(lack).to_string()).collect(),
            cells: kinds.iter().map(|&kind| cell(kind, run, &runs[..index])).collect(),
        }
    };
    let rows: Vec<_> = runs.iter().enumerate().rev().map(row).collect();
    // The name's ending turns on HTML escaping.
    let mut templates = Environment::new();
    templates.add_template(CHANGES.0, CHANGES.1)?;
    let values = context! {
        project => project,
        runs => Serde(&rows),
        charts => Serde(chart::charts(runs)),
        alerts => Serde(alerts),
        published => Serde(latest),
        doubt => DOUBT,
        script => FOLDER_SCRIPT,
        script_hash => BASE64_STANDARD.encode(Sha256::digest(FOLDER_SCRIPT)),
    };
    Ok(templates.render_named_str("overview.html", include_str!("overview.html"), values)?)
}

fn cell(kind: Kind, run: &Run, earlier: &[Run]) -> Cell {
    let files = ["svg", "speedscope.json"].map(|ending| flamegraphs::file_name(kind, ending));
    let kind = kind.as_str();
    let now = run.kinds.get(kind);
    let before = earlier
        .iter()
        .rfind(|run| run.is_whole())
        .filter(|_| run.is_complete() && run.lacks.is_empty());
    let change = before.and_then(|before| {
        let words = match i64::from(now?.sites) - i64::from(before.kinds.get(kind)?.sites) {
            0 => "as many as".into(),
            more @ 1.. => format!("{} more than", counted(more.unsigned_abs(), "site")),
            fewer => format!("{} fewer than", counted(fewer.unsigned_abs(), "site")),
        };
        Some(format!("{words} in run {}", before.id))
    });
    Cell {
        kind,
        recorded: now.is_some(),
        share: now.and_then(|now| now.percent_of_bytes_covered).map(percent),
        sites: now.map_or(0, |now| now.sites),
        has_scopes: earlier
            .iter()
            .chain([run])
            .flat_map(|it| it.kinds.values())
            .any(|it| it.scopes > 0),
        change,
        share_before: alerts::share_before(kind, earlier)
            .filter(|_| run.lacks.is_empty())
            .map(|(share, id)| format!("{} in run {id}", percent(share))),
        files,
    }
}
