//! The geometry of the trend charts. It is in percent, so a chart stretches and its text does not.

use retry_coverage::format::KINDS;
use serde::Serialize;

use super::history::{Figures, Run};
use crate::words::{counted, percent};

#[derive(Serialize)]
pub struct Chart {
    title: &'static str,
    /// The labels of the top, middle and bottom of the scale.
    ticks: [String; 3],
    series: Vec<Series>,
    columns: Vec<Column>,
}

#[derive(Serialize)]
struct Series {
    kind: &'static str,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    id: u32,
    x: f64,
    y: f64,
    text: String,
    /// Why its figure stays out of the trend, if it does.
    doubt: Option<&'static str>,
    /// The last point of the trend before it, from which a line comes.
    from: Option<(f64, f64)>,
}

/// A run's share of the chart's width. Dots may overlap, and these never do.
#[derive(Serialize)]
struct Column {
    id: u32,
    x: f64,
    width: f64,
}

pub fn charts(runs: &[Run]) -> [Chart; 2] {
    let most = runs.iter().flat_map(|run| run.kinds.values()).map(|kind| kind.sites).max();
    let top = u64::from(most.unwrap_or(0)).max(1).next_multiple_of(2);
    let width = 100.0 / runs.len() as f64;
    let columns = || {
        (runs.iter().enumerate())
            .map(|(at, run)| Column { id: run.id, x: at as f64 * width, width })
            .collect()
    };
    // Without any scope, that chart is a line at zero.
    let has_scopes = runs.iter().flat_map(|run| run.kinds.values()).any(|kind| kind.scopes > 0);
    [
        Chart {
            columns: columns(),
            title: "Bytes covered",
            ticks: ["100%", "50%", "0%"].map(String::from),
            series: series(if has_scopes { runs } else { &[] }, 100.0, |kind| {
                kind.percent_of_bytes_covered.map(|share| (share, percent(share)))
            }),
        },
        Chart {
            columns: columns(),
            title: "Uncovered sites",
            ticks: [top, top / 2, 0].map(|tick| tick.to_string()),
            series: series(runs, top as f64, |kind| {
                Some((kind.sites.into(), counted(kind.sites.into(), "site")))
            }),
        },
    ]
}

fn series(runs: &[Run], top: f64, figure: fn(&Figures) -> Option<(f64, String)>) -> Vec<Series> {
    let rounded = |share: f64| (share * 1e4).round() / 100.0;
    let of_kind = |kind: &'static str| {
        let mut last = None;
        let points = runs.iter().enumerate().filter_map(|(index, run)| {
            last = last.filter(|_| !run.starts_trend);
            let (value, text) = run.kinds.get(kind).and_then(figure)?;
            let (x, y) =
                (rounded((index as f64 + 0.5) / runs.len() as f64), rounded(1.0 - value / top));
            let from = if run.is_whole() { last.replace((x, y)) } else { None };
            Some(Point { id: run.id, x, y, text, doubt: run.doubt(), from })
        });
        Series { kind, points: points.collect() }
    };
    let all = KINDS.into_iter().map(|kind| of_kind(kind.as_str()));
    all.filter(|series| !series.points.is_empty()).collect()
}
