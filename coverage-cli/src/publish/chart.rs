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
    complete: bool,
    /// Whether a line comes from the point before. None touches a run whose figure is in doubt.
    joined: bool,
}

pub fn charts(runs: &[Run]) -> [Chart; 2] {
    let most = runs.iter().flat_map(|run| run.kinds.values()).map(|kind| kind.sites).max();
    let top = u64::from(most.unwrap_or(0)).max(1).next_multiple_of(2);
    [
        Chart {
            title: "Bytes covered",
            ticks: ["100%", "50%", "0%"].map(String::from),
            series: series(runs, 100.0, |kind| {
                kind.percent_of_bytes_covered.map(|share| (share, percent(share)))
            }),
        },
        Chart {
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
        let figure_of = |run: &Run| run.kinds.get(kind).and_then(figure);
        let is_sure = |run: &Run| run.is_complete() && figure_of(run).is_some();
        let points = runs.iter().enumerate().filter_map(|(index, run)| {
            figure_of(run).map(|(value, text)| Point {
                id: run.id,
                x: rounded((index as f64 + 0.5) / runs.len() as f64),
                y: rounded(1.0 - value / top),
                text,
                complete: run.is_complete(),
                joined: is_sure(run) && runs[..index].last().is_some_and(is_sure),
            })
        });
        Series { kind, points: points.collect() }
    };
    let all = KINDS.into_iter().map(|kind| of_kind(kind.as_str()));
    all.filter(|series| !series.points.is_empty()).collect()
}
