//! How each site grows over several runs of one workload, and what it would hold at a larger size.

mod fit;

use std::cmp::Reverse;
use std::ptr;

use foldhash::HashMap;
use indexmap::IndexMap;
use retry_coverage::format::KINDS;
use retry_coverage::format::row::Numbers;

use super::Analysis;
use super::site::Site;
use crate::words::size;
use fit::Point;
pub use fit::{Fit, Shape};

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
    /// How far the furthest run is from a growing fit, as a share. Two runs always fit.
    pub error: Option<f64>,
    pub projected: u64,
}

pub struct Growth<'a> {
    /// In order of size.
    pub runs: &'a [SizedRun<'a>],
    pub at: u64,
    /// The product's uncovered sites and those that abort in a scope, largest projection first.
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
        trends.sort_by_key(|trend| (Reverse(trend.projected), trend.site.kind, &trend.site.id));
        let problems =
            runs.iter().flat_map(problems).chain(runs.windows(2).filter_map(out_of_order));
        Self { runs, at, trends, problems: problems.collect() }
    }

    pub fn growing(&self) -> impl Iterator<Item = &Trend<'a>> + Clone {
        self.trends.iter().filter(|trend| trend.fit.shape != Shape::Constant)
    }
}

/// That of the whole site, unless a fixed block on one line hides the growth of another.
fn trend<'a>(runs: &[SizedRun<'_>], found: &[Option<&'a Site<'a>>], at: u64) -> Option<Trend<'a>> {
    let site = found.iter().rev().find_map(|site| *site)?;
    let fit = |(file, line), numbers_of: &dyn Fn(&Site<'_>) -> Option<Numbers>| {
        let numbers = Vec::from_iter(found.iter().map(|site| numbers_of((*site)?)));
        let point = |(run, numbers): (&SizedRun<'_>, &Option<Numbers>)| {
            let high_water = (*numbers)?.most_bytes.filter(|&high_water| high_water > 0)?;
            let block = (*numbers)?.max_bytes.unwrap_or(high_water).min(high_water);
            Some(Point {
                size: run.size as f64,
                high_water: high_water as f64,
                block: block as f64,
            })
        };
        let points = Vec::from_iter(runs.iter().zip(&numbers).filter_map(point));
        points.first()?;
        let fit = Fit::of(&points, runs.last()?.size as f64);
        Some(Trend {
            site,
            file,
            line,
            high_water: numbers.iter().map(|numbers| (*numbers)?.most_bytes).collect(),
            fit,
            error: (points.len() > 2 && fit.shape != Shape::Constant).then(|| fit.error(&points)),
            projected: fit.at(at as f64).round() as u64,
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
    let hidden = lines.filter(|line| {
        line.high_water.iter().flatten().count() > 1 && line.projected / 2 > whole.projected
    });
    hidden.max_by_key(|line| line.projected).or(Some(whole))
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
