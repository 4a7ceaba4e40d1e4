//! How each site grows over several runs of one workload, and what it would hold at a larger size.

mod fit;
mod shapes;

use std::cmp::Reverse;
use std::ptr;

use foldhash::HashMap;
use indexmap::IndexMap;
use retry_coverage::format::KINDS;
use retry_coverage::format::row::Numbers;

use super::Analysis;
use super::site::Site;
use crate::words::size;
pub use fit::{Fit, Range, Shape};
use shapes::Point;

pub struct SizedRun<'a> {
    pub size: u64,
    pub analysis: Analysis<'a>,
}

pub struct Trend<'a> {
    /// As it is in the largest run that has it.
    pub site: &'a Site<'a>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    /// For each run, the most that it held. `None` if the run did not reach it.
    pub high_water: Vec<Option<u64>>,
    pub fit: Fit,
    /// Whether the largest run reached it. If not, it is not projected.
    pub is_reached: bool,
    pub low: u64,
    /// `None` if the runs set no bound.
    pub high: Option<u64>,
    /// `None` for "cannot tell".
    pub best: Option<u64>,
}

impl Trend<'_> {
    /// Noise can hide slow growth, so this also holds of a constant site with a wide range.
    pub fn may_grow(&self) -> bool {
        self.is_reached
            && (self.fit.shape != Shape::Constant
                || self.high.is_none_or(|high| high / 3 > self.low / 2))
    }
}

pub struct Growth<'a> {
    /// In order of size.
    pub runs: &'a [SizedRun<'a>],
    pub at: u64,
    /// The product's uncovered sites and those that abort in a scope, by the low ends of their ranges.
    pub trends: Vec<Trend<'a>>,
    /// Why a projection may be too low.
    pub problems: Vec<String>,
}

impl<'a> Growth<'a> {
    pub fn of(runs: &'a [SizedRun<'a>], at: u64) -> Self {
        let mut sites = IndexMap::<_, Vec<Option<&Site<'_>>>>::new();
        for (index, SizedRun { analysis, .. }) in runs.iter().enumerate() {
            for site in analysis.sites.iter().chain(&analysis.aborts) {
                let found = sites.entry((site.kind, site.status, &site.id));
                found.or_insert_with(|| vec![None; runs.len()])[index] = Some(site);
            }
        }
        let mut trends = Vec::from_iter(sites.values().filter_map(|found| trend(runs, found, at)));
        trends.sort_by_key(|trend| {
            (Reverse((trend.is_reached, trend.low, trend.high)), trend.site.kind, &trend.site.id)
        });
        let problems =
            runs.iter().flat_map(problems).chain(runs.windows(2).filter_map(out_of_order));
        Self { runs, at, trends, problems: problems.collect() }
    }

    pub fn growing(&self) -> impl Iterator<Item = &Trend<'a>> + Clone {
        self.trends.iter().filter(|trend| trend.may_grow())
    }

    /// The size of a run that would narrow the ranges.
    pub fn next_size(&self) -> u64 {
        self.runs.last().map_or(self.at, |run| run.size.saturating_mul(4).min(self.at))
    }
}

/// That of the whole site, unless a fixed block on one line hides the growth of another.
fn trend<'a>(runs: &[SizedRun<'_>], found: &[Option<&'a Site<'a>>], at: u64) -> Option<Trend<'a>> {
    let site = found.iter().rev().find_map(|site| *site)?;
    let fit = |(file, line), numbers_of: &dyn Fn(&Site<'_>) -> Option<Numbers>| {
        let numbers = Vec::from_iter(found.iter().map(|site| numbers_of((*site)?)));
        let point = |(run, numbers): (&SizedRun<'_>, &Option<Numbers>)| {
            let Numbers { count, bytes, max_bytes, most_bytes, .. } = (*numbers)?;
            let high_water = most_bytes.filter(|&high_water| high_water > 0)?;
            let block = max_bytes.unwrap_or(high_water).min(high_water) as f64;
            let mean_block = bytes.map_or(block, |bytes| bytes as f64 / count.max(1) as f64);
            Some(Point {
                size: run.size as f64,
                high_water: high_water as f64,
                block,
                mean_block,
                count,
            })
        };
        let points = Vec::from_iter(runs.iter().zip(&numbers).filter_map(point));
        let is_reached =
            points.last()?.size == runs.last()?.size as f64 || points.last()?.size >= at as f64;
        let most = points.iter().map(|it| it.high_water).fold(0.0, f64::max);
        let fit = Fit::of(points);
        let range = if is_reached { fit.at(at as f64) } else { Range { low: 0.0, high: most } };
        let bytes = |bytes: f64| bytes.round() as u64;
        Some(Trend {
            site,
            file,
            line,
            high_water: numbers.iter().map(|numbers| (*numbers)?.most_bytes).collect(),
            fit,
            is_reached,
            low: bytes(range.low),
            high: range.high.is_finite().then(|| bytes(range.high)),
            best: range.best().map(bytes),
        })
    };
    let whole = fit((site.file(), site.line()), &|site| Some(site.numbers))?;
    let all = found.iter().flatten().flat_map(|&site| {
        site.lines.iter().rev().map(move |it| ((ptr::from_ref(site), it.file, it.line), it.numbers))
    });
    let all = HashMap::from_iter(all);
    let lines = site.lines.iter().filter_map(|it| {
        fit((it.file, it.line), &|site| {
            all.get(&(ptr::from_ref(site).cast(), it.file, it.line)).copied()
        })
    });
    lines.filter(|line| line.low / 2 > whole.low).max_by_key(|line| line.low).or(Some(whole))
}

/// What a site holds may fall as the input grows, if it begins to spill. What is allocated in all does not.
fn out_of_order(pair: &[SizedRun<'_>]) -> Option<String> {
    let bytes = |run: &SizedRun<'_>| {
        KINDS.iter().map(|&kind| run.analysis.totals(kind).bytes()).fold(0, u64::saturating_add)
    };
    let [less, more] = [&pair[0], &pair[1]].map(bytes);
    (more < less - less / 4).then(|| format!(
        "the run at size {} allocated {}, and that at size {} only {}; give --sizes in the order of the files",
        pair[0].size, size(less), pair[1].size, size(more)
    ))
}

fn problems(SizedRun { size, analysis }: &SizedRun<'_>) -> Vec<String> {
    let mut found = analysis.health.problems.clone();
    let mut sites = analysis.sites.iter().chain(&analysis.aborts);
    if found.is_empty() && sites.any(Site::high_water_is_bound) {
        found.push(
            "it has no `most_bytes`, only lower bounds; record it again with this release".into(),
        );
    }
    let totals = KINDS.map(|kind| analysis.totals(kind));
    if totals.iter().all(|totals| totals.sites == 0 && totals.covered.count == 0) {
        found.push("the product's code allocated nothing; check the workload, `--own` and `--include-tests`".into());
    }
    found.into_iter().map(|problem| format!("the run at size {size}: {problem}")).collect()
}
