//! The curves that memory follows, and fitting one to a site's runs.

/// What a site held in one run.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub size: f64,
    pub high_water: f64,
    /// Its largest request, and its mean one.
    pub block: f64,
    pub mean_block: f64,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Constant,
    Linear,
    NLogN,
    Square,
}

impl Term {
    fn at(self, size: f64) -> f64 {
        match self {
            Self::Constant => 1.0,
            Self::Linear => size,
            Self::NLogN => size * size.log2().max(1.0),
            Self::Square => size * size,
        }
    }
}

/// A sum of terms, fitted by least squares on relative errors.
#[derive(Clone)]
pub struct Curve {
    pub terms: &'static [Term],
    /// For each term and run: how much the term's factor rises for each byte that the run held.
    weights: Vec<Vec<f64>>,
    pub factors: Vec<f64>,
    /// How far the furthest run lies from it, as a share of what that run held.
    pub error: f64,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// What is left of a column once the others are taken out of it.
fn apart_from(column: &[f64], others: &[Vec<f64>]) -> Vec<f64> {
    let Some((last, others)) = others.split_last() else { return column.to_vec() };
    let (column, last) = (apart_from(column, others), apart_from(last, others));
    let share = dot(&column, &last) / dot(&last, &last);
    column.iter().zip(last).map(|(own, other)| own - share * other).collect()
}

impl Curve {
    /// There are at least as many points as terms.
    pub fn through(points: &[Point], terms: &'static [Term]) -> Self {
        let column =
            |term: &Term| Vec::from_iter(points.iter().map(|it| term.at(it.size) / it.high_water));
        let weights = Vec::from_iter(terms.iter().map(|term| {
            let others = Vec::from_iter(terms.iter().filter(|it| *it != term).map(column));
            let own = apart_from(&column(term), &others);
            let length = dot(&own, &own);
            Vec::from_iter(own.iter().zip(points).map(|(share, it)| share / length / it.high_water))
        }));
        let held = Vec::from_iter(points.iter().map(|it| it.high_water));
        let factors = weights.iter().map(|weights| dot(weights, &held)).collect();
        let curve = Self { terms, weights, factors, error: 0.0 };
        let errors = points.iter().map(|it| (curve.at(it.size) / it.high_water - 1.0).abs());
        Self { error: errors.fold(0.0, f64::max), ..curve }
    }

    pub fn at(&self, size: f64) -> f64 {
        self.terms.iter().zip(&self.factors).map(|(term, factor)| factor * term.at(size)).sum()
    }

    /// How far [`Self::at`] can move if each run may be off by its `doubt`, in bytes.
    pub fn spread(&self, size: f64, doubts: &[f64]) -> f64 {
        let weight = |run: usize| -> f64 {
            self.terms.iter().zip(&self.weights).map(|(term, all)| all[run] * term.at(size)).sum()
        };
        doubts.iter().enumerate().map(|(run, doubt)| weight(run).abs() * doubt).sum()
    }

    pub fn factor(&self, term: Term) -> f64 {
        self.terms.iter().position(|&it| it == term).map_or(0.0, |at| self.factors[at])
    }

    /// Memory is never negative, so no part of it is.
    pub fn is_possible(&self) -> bool {
        self.factors.iter().all(|&factor| factor >= 0.0)
    }
}
