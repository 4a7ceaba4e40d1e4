//! What `growth` says: in the terminal, as JSON, and on a page.

mod plot;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::Serialize;

use super::figures;
use crate::analysis::growth::{Growth, Trend};
use crate::console::{BAD, BOLD, DIM};
use crate::exit::Exit;
use crate::site_name::place;
use crate::words::{counted, few, size};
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
    range: String,
    runs: Vec<String>,
    grows: &'static str,
    on_failure: &'static str,
}

impl<'a> From<&Trend<'a>> for Row<'a> {
    fn from(trend @ Trend { site, fit, .. }: &Trend<'a>) -> Self {
        Self {
            function: &site.function,
            place: place(trend.file, trend.line),
            kind: site.kind.as_str(),
            projected: trend
                .best
                .map_or(if trend.is_reached { "cannot tell" } else { "-" }.into(), size),
            range: if trend.is_reached { range(trend) } else { "-".into() },
            runs: trend
                .high_water
                .iter()
                .map(|high_water| high_water.map_or("-".into(), size))
                .collect(),
            grows: if trend.is_reached { fit.words() } else { "-" },
            on_failure: figures::on_failure(site.on_failure),
        }
    }
}

/// A high end that is far away says only that the runs were too few, so it is left to the JSON.
fn range(&Trend { low, high, .. }: &Trend<'_>) -> String {
    match high.filter(|high| high / 100 <= low).map(size) {
        Some(high) if high == size(low) => high,
        Some(high) => format!("{} to {high}", size(low)),
        None => format!("{} or more", size(low)),
    }
}

fn doubt(growth: &Growth<'_>) -> Option<String> {
    let open = growth.trends.iter().filter(|it| it.is_reached && it.best.is_none()).count() as u64;
    (open > 0).then(|| {
        format!(
            "These runs cannot tell for {}. Add a run at {}.",
            counted(open, "site"),
            HumanCount(growth.next_size())
        )
    })
}

fn headline(growth: &Growth<'_>) -> String {
    let sizes = Vec::from_iter(growth.runs.iter().map(|run| HumanCount(run.size).to_string()));
    format!(
        "{} of {} may grow with the input, going by runs at {}",
        growth.growing().count(),
        counted(growth.trends.len() as u64, "site"),
        sizes.join(" · ")
    )
}

/// The sites that may be above `limit` are printed, however many they are.
pub fn terminal(growth: &Growth<'_>, top: usize, limit: Option<u64>) -> String {
    let line = |[projected, range, last, grows, on_failure]: [&str; 5]| {
        format!("{projected:>16}{range:>25}{last:>14}  {grows:<20}{on_failure:<10}")
    };
    let [at, last] = [growth.at, growth.runs[growth.runs.len() - 1].size]
        .map(|size| format!("at {}", HumanCount(size)));
    let mut text = format!("{BOLD}{}{BOLD:#}\n", headline(growth));
    text += &format!("{DIM}{}  site{DIM:#}\n", line([&at, "range", &last, "grows", "on failure"]));
    let (reached, others) =
        growth.trends.split_at(growth.trends.partition_point(|it| it.is_reached));
    let is_shown = |(rank, trend): &(usize, &Trend<'_>)| *rank < top || may_be_above(trend, limit);
    let shown = Vec::from_iter(reached.iter().enumerate().filter(is_shown));
    for &(_, trend) in &shown {
        let row = Row::from(trend);
        let style = if is_above(trend, limit) { BAD } else { anstyle::Style::new() };
        let cells = line([
            &row.projected,
            &row.range,
            &row.runs[row.runs.len() - 1],
            row.grows,
            row.on_failure,
        ]);
        text += &format!(
            "{style}{cells}{style:#}  {}  {DIM}{} {}{DIM:#}\n",
            row.function, row.kind, row.place
        );
    }
    if let more @ 1.. = reached.len() - shown.len() {
        text += &format!("  {DIM}and {}{DIM:#}\n", counted(more as u64, "more site"));
    }
    if !others.is_empty() {
        let names =
            few(others.iter().map(|it| format!("{} (up to {})", it.site.function, size(it.high))));
        text += &format!("Not reached by the largest run, and so not projected: {names}.\n");
    }
    text.extend(doubt(growth).map(|doubt| doubt + "\n"));
    text
}

fn is_above(trend: &Trend<'_>, limit: Option<u64>) -> bool {
    limit.is_some_and(|limit| trend.low > limit)
}

fn may_be_above(trend: &Trend<'_>, limit: Option<u64>) -> bool {
    trend.is_reached && limit.is_some_and(|limit| trend.high.is_none_or(|high| high > limit))
}

/// Fails if a low end is over `--max-projected`, and does not know if only a high end is.
pub fn judge(growth: &Growth<'_>, limit: Option<u64>) -> Result<()> {
    let sites = |is_so: fn(&Trend<'_>, Option<u64>) -> bool| {
        let over = Vec::from_iter(growth.trends.iter().filter(|it| is_so(it, limit)));
        let largest =
            format!("The largest is {}, with {}", over.first()?.site.function, range(over[0]));
        Some((counted(over.len() as u64, "site"), largest))
    };
    let limit = format!("more than the {} of --max-projected", size(limit));
    if let Some((sites, largest)) = sites(is_above) {
        let message =
            format!("{sites} would hold {limit}. {largest}; make it stream, spill or split");
        return Err(Exit::GateFailed.because(message));
    }
    match sites(may_be_above) {
        Some((sites, largest)) => bail!(
            "cannot tell whether {sites} would hold {limit}. {largest}; add a run at {}",
            HumanCount(growth.next_size())
        ),
        None => Ok(()),
    }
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
            "fit_error": fit.error,
            "reached": trend.is_reached,
            "projected_low": trend.low,
            "projected_high": trend.high,
            "projected_bytes": trend.best,
        })
    };
    let all = serde_json::json!({
        "complete": growth.problems.is_empty(),
        "problems": growth.problems,
        "sizes": Vec::from_iter(growth.runs.iter().map(|run| run.size)),
        "at": growth.at,
        "next_size": growth.next_size(),
        "sites": Vec::from_iter(growth.trends.iter().map(site)),
    });
    Ok(serde_json::to_string_pretty(&all)? + "\n")
}

pub fn page(growth: &Growth<'_>) -> Result<String> {
    let growing = Vec::from_iter(growth.growing().take(ON_THE_PAGE));
    let constant = growth.trends.iter().filter(|trend| trend.is_reached && !trend.may_grow());
    let others = growth.trends.iter().filter(|trend| !trend.is_reached);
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
        others => Serde(Vec::from_iter(others.clone().take(ON_THE_PAGE).map(Row::from))),
        others_count => others.count(),
        doubt => doubt(growth),
    };
    Ok(Environment::new().render_named_str("growth.html", include_str!("growth.html"), values)?)
}
