//! Fitting how one site's high-water mark grows with the size of the input.

/// What a site held in one run.
#[derive(Clone, Copy)]
pub struct Point {
    pub size: f64,
    pub high_water: f64,
    /// Its largest request.
    pub block: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Constant,
    Linear,
    FasterThanLinear,
}

/// `constant + factor × size ^ exponent`
#[derive(Clone, Copy)]
pub struct Fit {
    pub shape: Shape,
    pub constant: f64,
    pub factor: f64,
    pub exponent: f64,
}

/// Runs of one workload differ by this share of a site's bytes for reasons other than their size.
const NOISE: f64 = 0.02;
/// A rise by this much is real, however large the part that stays.
const REAL_RISE: f64 = 65_536.0;
/// No one waits for a run that grows faster, so a steeper fit is a step and not a law.
const STEEPEST: f64 = 4.0;

impl Fit {
    /// `points` are in order of size, and there is at least one. `largest` is the largest size that
    /// was run, which a site may not have reached.
    pub fn of(points: &[Point], largest: f64) -> Self {
        let (first, last) = (points[0], points[points.len() - 1]);
        match points {
            // Code that only the largest input reaches, such as a spill, must not pass for constant.
            [only] if only.size == largest => Self::line(0.0, only.high_water / only.size),
            _ if has_levelled_off(points) => {
                let constant = points.iter().map(|point| point.high_water).fold(0.0, f64::max);
                Self { shape: Shape::Constant, constant, factor: 0.0, exponent: 0.0 }
            }
            _ if outruns_every_line(points) => Self::curve(points),
            [_, _, _, ..] if Self::least_squares(points, 1.0).error(points) <= NOISE => {
                Self::least_squares(points, 1.0)
            }
            // Each capacity is from one to two times what was needed, and so is the one projected.
            _ if doubles(points) => {
                let per_unit = points.iter().map(|point| point.high_water / point.size);
                Self::line(0.0, per_unit.sum::<f64>() / points.len() as f64)
            }
            _ if last.high_water <= first.high_water => {
                Self::line(0.0, last.high_water / last.size)
            }
            _ => Self::least_squares(points, 1.0),
        }
    }

    pub fn at(&self, size: f64) -> f64 {
        self.constant + self.factor * size.powf(self.exponent)
    }

    /// How far the furthest run is from the fit, as a share of what it held.
    pub fn error(&self, points: &[Point]) -> f64 {
        points
            .iter()
            .map(|point| (self.at(point.size) / point.high_water - 1.0).abs())
            .fold(0.0, f64::max)
    }

    fn line(constant: f64, factor: f64) -> Self {
        Self { shape: Shape::Linear, constant, factor, exponent: 1.0 }
    }

    /// Two runs cannot tell a constant part from the exponent, so they are taken to have none.
    fn curve(points: &[Point]) -> Self {
        if let [first, last] = points {
            let exponent =
                (last.high_water / first.high_water).log(last.size / first.size).min(STEEPEST);
            let factor = last.high_water / last.size.powf(exponent);
            return Self { shape: Shape::FasterThanLinear, constant: 0.0, factor, exponent };
        }
        let exponents =
            (101..=100 * STEEPEST as u32).map(|hundredths| f64::from(hundredths) / 100.0);
        let fits = exponents.map(|exponent| Self::least_squares(points, exponent));
        let best = fits.min_by(|a, b| a.error(points).total_cmp(&b.error(points)));
        Self { shape: Shape::FasterThanLinear, ..best.expect("there are exponents") }
    }

    /// The constant and the factor for one exponent. Neither is negative.
    fn least_squares(points: &[Point], exponent: f64) -> Self {
        let sum = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
            points.iter().map(|point| term(point.size.powf(exponent), point.high_water)).sum()
        };
        let count = points.len() as f64;
        let (mean_x, mean_y) = (sum(&|x, _| x) / count, sum(&|_, y| y) / count);
        let slope = sum(&|x, y| (x - mean_x) * (y - mean_y)) / sum(&|x, _| (x - mean_x).powi(2));
        let (constant, factor) = match mean_y - slope * mean_x {
            constant @ 0.0.. if slope > 0.0 => (constant, slope),
            _ => (0.0, sum(&|x, y| x * y) / sum(&|x, _| x * x)),
        };
        Self { exponent, ..Self::line(constant, factor) }
    }
}

/// Whether the last run holds no more than one of at most half its size. A buffer that doubles can
/// stay the same over less than that.
fn has_levelled_off(points: &[Point]) -> bool {
    let last = points[points.len() - 1];
    let earlier = points.iter().rfind(|point| point.size <= last.size / 2.0).unwrap_or(&points[0]);
    let slopes = Vec::from_iter(points.windows(2).map(|pair| slope(pair[0], pair[1], 0.0)));
    let is_steady = slopes.len() > 1
        && slopes.iter().all(|slope| (slope / slopes[0] - 1.0).abs() <= NOISE && *slope > 0.0);
    !is_steady && last.high_water - earlier.high_water <= REAL_RISE.min(last.high_water * NOISE)
}

/// Whether the largest block grows, and only by powers of two, as that of a `Vec` or a map does.
///
/// A block in proportion to the size has the same share to spare in each run, so none is allowed for.
fn doubles(points: &[Point]) -> bool {
    let doublings = |point: &Point| (point.block / points[0].block).log2();
    points.iter().map(doublings).all(|times| (times - times.round()).abs() < 0.015)
        && points.iter().map(doublings).any(|times| times > 0.5)
        && points
            .iter()
            .any(|point| (doublings(point) - (point.size / points[0].size).log2()).abs() >= 0.015)
}

/// Whether a later stretch is steeper than an earlier one, by more than noise and spare capacity
/// can explain.
fn outruns_every_line(points: &[Point]) -> bool {
    let doubles = doubles(points);
    let has_even_blocks = points.iter().all(|point| point.block == points[0].block);
    let spare = |point: Point| match point.high_water * NOISE {
        // A map that grows holds its old table beside the new one.
        _ if doubles => (point.high_water * 0.495).min(point.block * 0.75),
        noise if has_even_blocks => noise.max(point.block.min(points[0].high_water / 2.0)),
        noise => noise.min(REAL_RISE),
    };
    // A line may start above the origin. With three exact points it may start below it too.
    let origin = Point { size: 0.0, high_water: 0.0, block: 0.0 };
    let starts =
        (doubles || points.len() == 2).then_some(origin).into_iter().chain(points.iter().copied());
    let starts = Vec::from_iter(starts);
    let stretches = || {
        starts.iter().flat_map(|&from| {
            starts.iter().filter(move |to| to.size > from.size).map(move |&to| (from, to))
        })
    };
    let margin = if doubles { 1.0 } else { 1.2 };
    stretches().any(|(from, to)| {
        let least = slope(from, to, -spare(to));
        let mut earlier =
            stretches().filter(|(start, end)| start.size <= from.size && end.size < to.size);
        earlier.any(|(start, end)| least > margin * slope(start, end, spare(start)).max(0.0))
    })
}

fn slope(from: Point, to: Point, extra: f64) -> f64 {
    (to.high_water - from.high_water + extra) / (to.size - from.size)
}
