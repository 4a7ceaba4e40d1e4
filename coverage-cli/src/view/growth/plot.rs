//! The geometry of the log-log plot, in the coordinates of `growth.html`.

use indicatif::HumanCount;
use serde::Serialize;

use crate::analysis::growth::{Growth, Range, Trend};
use crate::words::size;

const ACROSS: std::ops::Range<f64> = 80.0..850.0;
const UP: std::ops::Range<f64> = 400.0..15.0;
/// A fitted curve is drawn as this many straight pieces.
const PIECES: u32 = 24;
const MOST_TICKS: f64 = 7.0;

#[derive(Serialize)]
pub struct Plot {
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    target: f64,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    runs: Vec<(f64, f64)>,
    /// The two ends of the range, from the largest run to the target. The high one stops at the top.
    low: Vec<(f64, f64)>,
    high: Vec<(f64, f64)>,
}

/// A logarithmic axis that ends on whole powers of its base.
struct Axis {
    base: f64,
    powers: std::ops::Range<f64>,
    pixels: std::ops::Range<f64>,
}

impl Axis {
    fn over(
        values: impl Iterator<Item = f64> + Clone,
        base: f64,
        pixels: std::ops::Range<f64>,
    ) -> Option<Self> {
        let powers = values.map(|value| value.max(1.0).log2() / base.log2());
        let low = (powers.clone().reduce(f64::min)? + 1e-9).floor();
        let high = (powers.reduce(f64::max)? - 1e-9).ceil().max(low + 1.0);
        Some(Self { base, powers: low..high, pixels })
    }

    fn place(&self, value: f64) -> f64 {
        let Self { base, powers, pixels } = self;
        let share = (value.max(1.0).log(*base) - powers.start) / (powers.end - powers.start);
        ((pixels.start + share * (pixels.end - pixels.start)) * 10.0).round() / 10.0
    }

    fn ticks(&self, words: fn(u64) -> String) -> Vec<(f64, String)> {
        let step = ((self.powers.end - self.powers.start) / MOST_TICKS).ceil() as usize;
        let powers = (self.powers.start as i32..=self.powers.end as i32).step_by(step);
        let values = powers.map(|power| self.base.powi(power));
        values.map(|value| (self.place(value), words(value as u64))).collect()
    }
}

impl Plot {
    /// `None` if there is no trend to draw.
    pub fn of(growth: &Growth<'_>, trends: &[&Trend<'_>]) -> Option<Self> {
        let sizes = growth.runs.iter().map(|run| run.size as f64);
        let (last, at) = (sizes.clone().next_back()?, growth.at as f64);
        let measured = |trend: &Trend<'_>| {
            let runs = sizes.clone().zip(&trend.high_water);
            Vec::from_iter(
                runs.filter_map(|(size, high_water)| Some((size, (*high_water)? as f64))),
            )
        };
        let projected = |trend: &Trend<'_>, end: fn(Range) -> f64| {
            let sizes = (0..=PIECES)
                .map(|piece| last * (at / last).powf(f64::from(piece) / f64::from(PIECES)));
            Vec::from_iter(sizes.map(|size| (size, end(trend.fit.at(size)).min(u64::MAX as f64))))
        };
        let curves = |trend| {
            [measured(trend), projected(trend, |it| it.low), projected(trend, |it| it.high)]
        };
        let curves = Vec::from_iter(trends.iter().copied().map(curves));
        let sure =
            curves.iter().flat_map(|[runs, low, _]| runs.iter().chain(low)).map(|point| point.1);
        let told = trends.iter().filter_map(|it| Some(it.best.and(it.high)? as f64));
        let x = Axis::over(sizes.clone().chain([at]), 10.0, ACROSS)?;
        let y = Axis::over(sure.chain(told), 4.0, UP)?;
        let placed = |points: Vec<(f64, f64)>| {
            points.into_iter().map(|it| (x.place(it.0), y.place(it.1).max(UP.end))).collect()
        };
        let lines = curves.into_iter().map(|curve| curve.map(placed));
        Some(Self {
            lines: lines.map(|[runs, low, high]| Line { runs, low, high }).collect(),
            x_ticks: x.ticks(|size| HumanCount(size).to_string()),
            y_ticks: y.ticks(size),
            target: x.place(at),
        })
    }
}
