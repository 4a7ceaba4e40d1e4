//! From a site's runs to the range that it would hold at another size.
//!
//! The simplest shape that explains the runs decides. Where none does, the range runs from the least
//! growth that the runs allow to the most.

use super::shapes::Term::{Constant, Linear, NLogN, Square};
use super::shapes::{Curve, Point, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Constant,
    Linear,
    FasterThanLinear,
}

/// A fit this close is no accident.
const EXACT: f64 = 2e-4;
/// Runs of one workload differ by up to this share for reasons other than their size.
const NOISE: f64 = 0.04;
/// Small figures are a few blocks, which lie on one curve or another by chance.
const SMALL: f64 = 65_536.0;
/// A range that is wider than this has no best estimate.
const WIDEST: f64 = 5.0;
/// An end that only the steepest shape gives is no bound, if it is above this.
const ABSURD: f64 = (1_u64 << 30) as f64;

const CURVES: [&[Term]; 7] = [
    &[NLogN],
    &[Square],
    &[Constant, NLogN],
    &[Constant, Square],
    &[Linear, NLogN],
    &[Linear, Square],
    &[Constant, Linear, Square],
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub low: f64,
    /// Infinite if the runs set no bound.
    pub high: f64,
}

impl Range {
    fn around(middle: f64, spread: f64) -> Self {
        Self { low: middle - spread, high: middle + spread }
    }

    fn with(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn wider(self, times: f64) -> Self {
        Self { low: self.low / times, high: self.high * times }
    }

    /// `None` for "cannot tell".
    pub fn best(self) -> Option<f64> {
        (self.high <= self.low * WIDEST).then(|| (self.low * self.high).sqrt())
    }
}

enum Model {
    /// The last two runs, if there are two, hold the very same.
    Level,
    Exact(Curve),
    /// A buffer that doubles as it fills. What is needed is over half of its capacity.
    Doubling,
    /// These curves all pass within each run's doubt, in bytes.
    Noisy(Vec<Curve>, Vec<f64>),
    /// It may be capped, or may go on as in its last stretch.
    Slowing,
    /// A threshold, a step and a curve look alike.
    Steepening,
}

pub struct Fit {
    points: Vec<Point>,
    model: Model,
    pub shape: Shape,
    pub exponent: f64,
    /// The part that does not grow, and how far the furthest run is from the curve, if there is one.
    pub constant: f64,
    pub error: Option<f64>,
}

fn slope(pair: &[Point]) -> f64 {
    (pair[1].high_water - pair[0].high_water) / (pair[1].size - pair[0].size)
}

/// The least and the most bytes for each unit of size.
fn rates(points: &[Point]) -> Range {
    let rates = points.iter().map(|it| it.high_water / it.size);
    Range { low: rates.clone().fold(f64::INFINITY, f64::min), high: rates.fold(0.0, f64::max) }
}

/// Whether its largest block is regrown as it fills: that block grows, the requests are more, and
/// most of them are much smaller. A block that is a whole multiple of the size was made to measure.
fn is_regrown(points: &[Point]) -> bool {
    let (first, last) = (points[0], points[points.len() - 1]);
    let is_measured = |it: &Point| it.block % it.size == 0.0 && it.size.log2().fract() != 0.0;
    last.block > first.block * 1.4
        && last.count > first.count
        && last.mean_block < last.block / 2.5
        && !points.iter().all(is_measured)
}

fn is_doubling(points: &[Point]) -> bool {
    let is_power = |ratio: f64| (ratio.log2() - ratio.log2().round()).abs() < 0.08;
    let (first, rates) = (points[0], rates(points));
    is_regrown(points)
        && points.iter().all(|it| {
            is_power(it.block / first.block) && is_power(it.high_water / first.high_water)
        })
        && rates.high < rates.low * 1.98
}

/// By how much each run can be off through holding whole blocks, with some room to spare.
fn granularity(points: &[Point]) -> Vec<f64> {
    let has_even_blocks = points.iter().all(|it| it.block == points[0].block);
    let share = if has_even_blocks {
        0.5
    } else if is_regrown(points) {
        0.4
    } else {
        0.0
    };
    // One fixed block beside a part that grows says nothing of how coarse that part is.
    let rise = points[points.len() - 1].high_water - points[0].high_water;
    points
        .iter()
        .map(
            |it| {
                if it.block <= rise.abs() * 1.01 || !has_even_blocks {
                    share * it.block
                } else {
                    0.0
                }
            },
        )
        .collect()
}

impl Model {
    fn of(points: &[Point]) -> Self {
        let [.., before, last] = points[..] else { return Self::Steepening };
        let (line, coarse) = (Curve::through(points, &[Constant, Linear]), granularity(points));
        let is_testable = |terms: &[Term]| terms.len() < points.len();
        let exact = |terms: &'static [Term]| {
            let curve = is_testable(terms).then(|| Curve::through(points, terms))?;
            // Beside a large constant part, anything is close.
            let rise = 1.0 - points[0].high_water / last.high_water;
            (curve.error < EXACT * rise && curve.factors.iter().all(|&it| it > 0.0))
                .then_some(curve)
        };
        let is_close = |curve: &Curve| {
            let mut runs = points.iter().zip(&coarse);
            runs.all(|(it, coarse)| {
                (curve.at(it.size) - it.high_water).abs() <= coarse + NOISE * it.high_water
            })
        };
        let is_large = last.high_water >= SMALL;
        if points.iter().all(|it| it.high_water == last.high_water) {
            return Self::Level;
        }
        if is_doubling(points) {
            return Self::Doubling;
        }
        let curves = CURVES.into_iter().filter(|_| is_large && !is_regrown(points));
        if let Some(curve) =
            [&[Linear][..], &[Constant, Linear]].into_iter().chain(curves).find_map(exact)
        {
            return Self::Exact(curve);
        }
        let through_zero = Curve::through(points, &[Linear]);
        let line = if line.factor(Constant) < 0.0 { through_zero } else { line };
        let is_level = before.high_water == last.high_water && last.size >= 1.9 * before.size;
        let is_slowing =
            points.windows(3).last().is_some_and(|it| slope(&it[1..]) < 0.6 * slope(&it[..2]));
        let is_flat = Curve::through(points, &[Constant]).error <= NOISE;
        match () {
            () if is_level
                && !is_flat
                && coarse.iter().all(|&it| it * 2.0 < last.high_water - points[0].high_water) =>
            {
                Self::Level
            }
            // Two runs fit any line that does not start at zero.
            () if !is_testable(line.terms)
                || is_slowing && !is_flat && line.error > NOISE / 4.0 =>
            {
                Self::Slowing
            }
            () if is_close(&line) => Self::noisy(points, line, coarse),
            () if last.high_water / last.size <= rates(points).low * 1.1 => Self::Slowing,
            () => {
                let square = Curve::through(points, &[Square]);
                let log = Curve::through(points, &[NLogN]);
                match [log, square]
                    .into_iter()
                    .find(|it| is_large && points.len() > 2 && it.error <= NOISE)
                {
                    Some(curve) if !is_regrown(points) => Self::noisy(points, curve, coarse),
                    _ => Self::Steepening,
                }
            }
        }
    }

    /// A few runs often lie closer to a curve than their noise would suggest, so each is doubted by a
    /// multiple of the worst error.
    fn noisy(points: &[Point], best: Curve, coarse: Vec<f64>) -> Self {
        let share = (best.error * 6.0).min(best.error.max(NOISE * 0.75));
        let doubts = points.iter().zip(coarse).map(|(it, coarse)| {
            (share * it.high_water).max(coarse.min(best.error * 3.0 * it.high_water))
        });
        let rivals =
            [&[NLogN][..], &[Constant, NLogN]].into_iter().filter(|it| it.len() < points.len());
        let is_rival =
            |it: &Curve| it.is_possible() && it.error < best.error && best.factor(Square) == 0.0;
        let rivals =
            Vec::from_iter(rivals.map(|terms| Curve::through(points, terms)).filter(is_rival));
        let doubts = doubts.collect();
        Self::Noisy([best].into_iter().chain(rivals).collect(), doubts)
    }
}

impl Fit {
    /// `points` are in order of size, and there is at least one.
    pub fn of(points: Vec<Point>) -> Self {
        let (model, last) = (Model::of(&points), points[points.len() - 1]);
        let steepness = |pair: &[Point]| {
            (pair[1].high_water / pair[0].high_water).log(pair[1].size / pair[0].size)
        };
        let exponent = points.windows(2).last().map_or(1.0, steepness);
        let curve = match &model {
            Model::Exact(curve) => Some(curve),
            Model::Noisy(curves, _) => curves.first(),
            _ => None,
        };
        let noise = curve
            .filter(|_| matches!(model, Model::Noisy(..)))
            .map_or(0.0, |it| 2.0 * it.error + NOISE / 4.0);
        let has_risen = last.high_water > points[0].high_water * (1.0 + noise);
        let (shape, exponent) = match (&model, curve) {
            (Model::Steepening, _) if exponent > 1.0 => (Shape::FasterThanLinear, exponent),
            (Model::Steepening, _) => (Shape::Linear, 1.0),
            (Model::Level, _) => (Shape::Constant, 0.0),
            _ if !has_risen => (Shape::Constant, 0.0),
            (_, Some(curve)) if curve.factor(Square) > 0.0 => (Shape::FasterThanLinear, 2.0),
            (_, Some(curve)) if curve.factor(NLogN) > 0.0 => {
                (Shape::FasterThanLinear, exponent.max(1.0))
            }
            _ => (Shape::Linear, 1.0),
        };
        let constant = if shape == Shape::Constant {
            last.high_water
        } else {
            curve.map_or(0.0, |it| it.factor(Constant))
        };
        let error =
            curve.filter(|_| points.len() > 2 && shape != Shape::Constant).map(|it| it.error);
        Self { points, model, shape, exponent, constant, error }
    }

    /// How it grows, as people say it.
    pub fn words(&self) -> &'static str {
        let has = |curve: &Curve, term| curve.factor(term) > 0.0;
        match (&self.model, self.shape) {
            _ if self.points.len() == 1 => "one run only",
            (Model::Level, _) if self.points[0].high_water < self.constant => "capped",
            (Model::Level, _) => "constant",
            (_, Shape::Constant) => "about constant",
            (Model::Doubling, _) => "linear, doubling",
            (Model::Slowing, _) => "linear or capped",
            (Model::Steepening, _) => "in steps, or faster",
            (Model::Exact(curve), _) if has(curve, Square) => "quadratic",
            (Model::Noisy(curves, _), _) if has(&curves[0], Square) => "quadratic",
            (_, Shape::FasterThanLinear) => "n log n",
            _ => "linear",
        }
    }

    pub fn at(&self, size: f64) -> Range {
        let (points, last) = (&self.points[..], self.points[self.points.len() - 1]);
        let (times, rates) = (size / last.size, rates(points));
        let range = match &self.model {
            // Only rounding is left of a fit that is true to the byte.
            Model::Exact(curve) if curve.error < 1e-9 => return Range::around(curve.at(size), 0.0),
            Model::Exact(curve) => {
                let doubts =
                    Vec::from_iter(points.iter().map(|it| it.high_water * curve.error * 6.0));
                Range::around(curve.at(size), curve.spread(size, &doubts)).wider(1.01)
            }
            _ if times <= 1.0 => return self.between_runs(size),
            Model::Level => {
                let most = points.iter().map(|it| it.high_water).fold(0.0, f64::max);
                return Range { low: last.high_water, high: most };
            }
            Model::Doubling => {
                let capacity =
                    |needed: f64| last.high_water * (needed / last.high_water).log2().ceil().exp2();
                Range {
                    low: capacity(rates.high * size * 0.505),
                    high: capacity(rates.low * size * 0.999),
                }
                .wider(1.03)
            }
            Model::Noisy(curves, doubts) => {
                let ranges =
                    curves.iter().map(|it| Range::around(it.at(size), it.spread(size, doubts)));
                let range = ranges.reduce(Range::with).unwrap_or(Range::around(0.0, 0.0));
                // It may grow too slowly to show, but it does not shrink.
                let floor = last.high_water - doubts[doubts.len() - 1];
                Range {
                    low: range.low.max(floor),
                    high: range.high.max(last.high_water + doubts[doubts.len() - 1]),
                }
                .wider(1.03)
            }
            Model::Slowing => {
                let (first, coarse) = (points[0], granularity(points)[points.len() - 1]);
                let steepest =
                    slope(&[first, last]).max(slope(&points[points.len() - 2..])).max(0.0);
                let most = points.iter().map(|it| it.high_water).fold(0.0, f64::max);
                Range {
                    low: last.high_water - coarse,
                    high: most + coarse + steepest * (size - last.size),
                }
                .wider(1.1)
            }
            Model::Steepening => {
                let low = if points.len() == 1 {
                    last.high_water
                } else {
                    last.high_water.max(rates.low * size * 0.7)
                };
                let high = last.high_water * times.powf(self.exponent.max(2.0)) * 1.1;
                Range {
                    low,
                    high: if high > ABSURD.max(low * 100.0) { f64::INFINITY } else { high },
                }
            }
        };
        Range { low: range.low.max(0.0), high: range.high.max(range.low) }
    }

    fn between_runs(&self, size: f64) -> Range {
        let after = self.points[self.points.partition_point(|it| it.size < size)];
        let before = self.points.iter().rfind(|it| it.size <= size).map_or(0.0, |it| it.high_water);
        Range::around(before, 0.0).with(Range::around(after.high_water, 0.0))
    }
}

#[cfg(test)]
#[path = "fit_tests.rs"]
mod tests;
