//! What `growth` says: in the terminal, as JSON, and on a page.

mod plot;

use anyhow::Result;
use indicatif::HumanCount;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::Serialize;

use super::figures;
use crate::analysis::growth::{Growth, Shape, Trend};
use crate::console::{BAD, BOLD, DIM};
use crate::site_name::place;
use crate::words::{counted, size};
use plot::Plot;

/// The most sites in the page's table, and so in its plot.
const ON_THE_PAGE: usize = 200;

/// The page has this.
pub const MARK: &str = "Growth of memory</title>";

/// A site's row, in the words that the terminal and the page share.
#[derive(Serialize)]
struct Row<'a> {
    function: &'a str,
    place: String,
    kind: &'static str,
    projected: String,
    runs: Vec<String>,
    grows: String,
    constant: String,
    error: String,
    on_failure: &'static str,
}

impl<'a> From<&Trend<'a>> for Row<'a> {
    fn from(trend @ Trend { site, fit, .. }: &Trend<'a>) -> Self {
        let runs = trend.high_water.iter().flatten().count();
        Self {
            function: &site.function,
            place: place(trend.file, trend.line),
            kind: site.kind.as_str(),
            projected: size(trend.projected),
            runs: trend
                .high_water
                .iter()
                .map(|high_water| high_water.map_or("-".into(), size))
                .collect(),
            grows: match fit.shape {
                Shape::Constant => "constant".into(),
                Shape::Linear if runs == 1 => "linear (one run only)".into(),
                Shape::Linear => "linear".into(),
                Shape::FasterThanLinear => format!("faster than linear (n^{:.1})", fit.exponent),
            },
            constant: trend.error.map_or("-".into(), |_| size(fit.constant.round() as u64)),
            error: trend.error.map_or("-".into(), |error| format!("±{:.0}%", error * 100.0)),
            on_failure: figures::on_failure(site.on_failure),
        }
    }
}

fn headline(growth: &Growth<'_>) -> String {
    let sizes = Vec::from_iter(growth.runs.iter().map(|run| HumanCount(run.size).to_string()));
    format!(
        "Growing with the input: {} of {}, from runs at {}",
        growth.growing().count(),
        counted(growth.trends.len() as u64, "site"),
        sizes.join(" · ")
    )
}

/// The sites above `limit` are printed, however many they are.
pub fn terminal(growth: &Growth<'_>, top: usize, limit: Option<u64>) -> String {
    let over = above(growth, limit).len();
    let rows = Vec::from_iter(growth.trends.iter().take(top.max(over)).map(Row::from));
    let width = rows.iter().map(|row| row.grows.len()).max().unwrap_or(0).max(5);
    let line = |figures: [&str; 4], grows: &str, on_failure: &str| {
        let [projected, last, constant, error] = figures;
        format!(
            "{projected:>16}{last:>14}  {grows:<width$}{constant:>15}{error:>7}  {on_failure:<10}"
        )
    };
    let [at, last] = [growth.at, growth.runs[growth.runs.len() - 1].size]
        .map(|size| format!("at {}", HumanCount(size)));
    let mut text = format!("{BOLD}{}{BOLD:#}\n", headline(growth));
    text += &format!(
        "{DIM}{}  site{DIM:#}\n",
        line([&at, &last, "constant part", "fit"], "grows", "on failure")
    );
    for (index, row) in rows.iter().enumerate() {
        let figures = [&row.projected, &row.runs[row.runs.len() - 1], &row.constant, &row.error];
        let style = if index < over { BAD } else { anstyle::Style::new() };
        text += &format!(
            "{style}{}{style:#}  {}  {DIM}{} {}{DIM:#}\n",
            line(figures.map(String::as_str), &row.grows, row.on_failure),
            row.function,
            row.kind,
            row.place
        );
    }
    if let more @ 1.. = growth.trends.len() - rows.len() {
        text += &format!("  {DIM}and {}{DIM:#}\n", counted(more as u64, "more site"));
    }
    text
}

fn above<'g, 'a>(growth: &'g Growth<'a>, limit: Option<u64>) -> &'g [Trend<'a>] {
    let is_above = |trend: &Trend<'_>| limit.is_some_and(|limit| trend.projected > limit);
    &growth.trends[..growth.trends.partition_point(is_above)]
}

/// Why `--max-projected` fails, if it does.
pub fn over_limit(growth: &Growth<'_>, limit: Option<u64>) -> Option<String> {
    let over = above(growth, limit);
    let worst = over.first()?;
    Some(format!(
        "{} would hold more than the {} of --max-projected. The largest is {}, with {}; make it stream, spill or split",
        counted(over.len() as u64, "site"),
        size(limit),
        worst.site.function,
        size(worst.projected)
    ))
}

/// Later releases only add fields.
pub fn json(growth: &Growth<'_>) -> Result<String> {
    let site = |trend @ Trend { site, fit, .. }: &Trend<'_>| {
        serde_json::json!({
            "kind": site.kind.as_str(),
            "status": site.status.name(),
            "function": site.function,
            "file": trend.file,
            "line": trend.line,
            "in_test": site.in_test,
            "on_failure": site.on_failure.known_name(),
            "most_bytes": trend.high_water,
            "growth": fit.shape,
            "exponent": fit.exponent,
            "constant_bytes": fit.constant.round() as u64,
            "fit_error": trend.error,
            "projected_bytes": trend.projected,
        })
    };
    let all = serde_json::json!({
        "complete": growth.problems.is_empty(),
        "problems": growth.problems,
        "sizes": Vec::from_iter(growth.runs.iter().map(|run| run.size)),
        "at": growth.at,
        "sites": Vec::from_iter(growth.trends.iter().map(site)),
    });
    Ok(serde_json::to_string_pretty(&all)? + "\n")
}

pub fn page(growth: &Growth<'_>) -> Result<String> {
    let growing = Vec::from_iter(growth.growing().take(ON_THE_PAGE));
    let constant = growth.trends.iter().filter(|trend| trend.fit.shape == Shape::Constant);
    let values = context! {
        headline => headline(growth),
        problems => growth.problems.clone(),
        at => HumanCount(growth.at).to_string(),
        sizes => Vec::from_iter(growth.runs.iter().map(|run| HumanCount(run.size).to_string())),
        plot => Serde(Plot::of(growth, &growing)),
        growing => Serde(Vec::from_iter(growing.iter().copied().map(Row::from))),
        growing_count => growth.growing().count(),
        constant => Serde(Vec::from_iter(constant.clone().take(ON_THE_PAGE).map(Row::from))),
        constant_count => constant.count(),
    };
    Ok(Environment::new().render_named_str("growth.html", include_str!("growth.html"), values)?)
}
