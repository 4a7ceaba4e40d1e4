//! What changed between two runs, for the terminal and for a published page.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use retry_coverage::format::KINDS;
use retry_coverage::format::row::Numbers;
use retry_coverage::format::text::visible;
use serde::Serialize;

use super::{advice, figures};
use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::console::{BAD, BOLD, DIM};
use crate::gate::accepted::Accepted;
use crate::gate::baseline::Baseline;
use crate::gate::edits::Edits;
use crate::gate::{Change, Finding, Outcome};
use crate::model::Class;
use crate::settings::{Factor, Limits, Sort};
use crate::{site_name, words};

/// A site has grown or shrunk if a weight changed by more than this, unless the user chooses.
pub const GROWTH: &str = "1.1";

#[derive(Clone, Serialize)]
pub struct Changes {
    /// Whether a site on one side only may not be new or fixed.
    pub is_in_doubt: bool,
    is_incomplete: bool,
    headlines: Vec<String>,
    /// What the earlier run saw and the later did not.
    pub lacks: Vec<String>,
    sections: Vec<Section>,
}

#[derive(Clone, Serialize)]
struct Section {
    heading: &'static str,
    lines: Vec<Line>,
}

#[derive(Clone, Serialize)]
struct Line {
    kind: &'static str,
    function: String,
    place: String,
    detail: String,
    /// Where the later run's page shows it.
    link: Option<String>,
}

pub fn changes(
    old: &Analysis<'_>,
    new: &Analysis<'_>,
    Factor(factor): Factor,
    limits: Limits,
) -> Result<Changes> {
    let (source, edits) = Edits::between(old, new)?;
    let baseline = Baseline::of(old, source.as_ref());
    let limits = Limits { fail_on_aborts: Some(true), fail_on_leaks: None, ..limits };
    let outcome = Outcome::of(new, Some((&baseline, &edits)), None, limits);
    let earlier: HashMap<_, _> = old
        .sites
        .iter()
        .chain(&old.aborts)
        .chain(&old.unknown_in_scope)
        .map(|it| ((it.kind, it.status, it.id.clone()), it))
        .collect();
    let earlier = |entry: &Accepted| {
        earlier[&(entry.kind, entry.status, site_name::id(&entry.function, entry.file.as_deref()))]
    };
    let line = |site: &Site<'_>, place: String, detail: String| {
        let aborts = if site.status == Class::AbortsInScope { ", aborts in a scope" } else { "" };
        let (kind, function) = (site.kind.as_str(), site.function.clone());
        Line { kind, function, place: place + aborts, detail, link: Some(advice::link(site)) }
    };
    let amount = |numbers: Numbers| {
        numbers.bytes.map_or_else(|| words::counted(numbers.count, "allocation"), words::size)
    };
    let verdict = |site: &Site<'_>| {
        if site.status == Class::Uncovered {
            "fails `check`"
        } else {
            "fails `check --fail-on-aborts`"
        }
    };
    let news = |finding: &Finding<'_>, verdict: &str| {
        let what = match finding.change {
            Change::LeftScope => "it has lost its scope, ".into(),
            Change::NewLine | Change::NoLongerFallible => {
                format!("a {} call of {}, ", finding.adjective(), finding.part.name)
            }
            Change::NewCaller => format!("a new caller, {}, ", finding.part.name),
            _ => String::new(),
        };
        line(
            finding.site,
            finding.place(),
            format!("{what}{} ({verdict})", amount(finding.part.numbers)),
        )
    };
    let (too_much, failing): (Vec<_>, Vec<_>) =
        outcome.findings.iter().partition(|finding| finding.is_growth());
    let allowed =
        outcome.excused.iter().map(|(finding, why)| news(finding, &format!("passes: {why}")));
    let added =
        Vec::from_iter(failing.into_iter().map(|it| news(it, verdict(it.site))).chain(allowed));

    let too_much =
        HashSet::from_iter(too_much.into_iter().map(|finding| std::ptr::from_ref(finding.site)));
    let (mut grown, mut shrunk) = (Vec::new(), Vec::new());
    for &(site, entry) in &outcome.known {
        let fails = too_much.contains(&std::ptr::from_ref(site));
        let sorts = if site.numbers.bytes.is_some() {
            &[Sort::Most, Sort::Bytes, Sort::Largest][..]
        } else {
            &[Sort::Count]
        };
        let weights = sorts.iter().filter_map(|&sort| {
            Some((sort, sort.weight(&earlier(entry).numbers)?, sort.weight(&site.numbers)?))
        });
        let exceeds = |more: u64, less: u64| more as f64 > less as f64 * factor;
        let rise = weights
            .clone()
            .find(|&(_, before, after)| exceeds(after, before) || fails && after > before);
        let Some((sort, before, after)) =
            rise.or_else(|| weights.clone().find(|&(_, before, after)| exceeds(before, after)))
        else {
            continue;
        };
        let show = |weight: u64| {
            if sort == Sort::Count { weight.to_string() } else { words::size(weight) }
        };
        let verdict = if fails { format!(" ({})", verdict(site)) } else { String::new() };
        let list = if rise.is_some() { &mut grown } else { &mut shrunk };
        list.push(line(
            site,
            site.place(),
            format!("{}: {} → {}{verdict}", sort.title(), show(before), show(after)),
        ));
    }
    let renamed = Vec::from_iter(
        outcome
            .renamed
            .iter()
            .map(|(site, entry)| line(site, site.place(), format!("was {}", entry.function))),
    );
    let gone = |entries: &[&Accepted]| {
        Vec::from_iter(
            entries
                .iter()
                .map(|entry| earlier(entry))
                .map(|site| Line { link: None, ..line(site, site.place(), amount(site.numbers)) }),
        )
    };
    let (still_abort, fixed) =
        (gone(&outcome.still_abort), [gone(&outcome.fixed), gone(&outcome.unreached)].concat());

    let is_incomplete = !old.health.is_complete() || !new.health.is_complete();
    let lacks = Vec::from_iter(
        outcome.lacks.iter().chain(&outcome.hidden).map(|it| visible(it).into_owned()),
    );
    let is_in_doubt = is_incomplete || !lacks.is_empty();
    let kinds = KINDS
        .into_iter()
        .filter(|&kind| !old.totals(kind).is_empty() || !new.totals(kind).is_empty());
    let headline = |kind| {
        format!(
            "{kind}: {} → {}",
            figures::headline(old.totals(kind)),
            figures::headline(new.totals(kind))
        )
    };
    let sometimes =
        [("Renamed or moved", renamed), ("In a scope now, and still aborts", still_abort)];
    let absent = match new.health.is_complete() {
        true if lacks.is_empty() => "Fixed, or no longer reached",
        true => "Not seen in the run that lacks a part",
        false => "Not seen in the incomplete run",
    };
    let always = [("New", added), ("Grown", grown), ("Shrunk", shrunk), (absent, fixed)];
    let sections =
        always.into_iter().chain(sometimes.into_iter().filter(|(_, lines)| !lines.is_empty()));
    Ok(Changes {
        is_in_doubt,
        is_incomplete,
        headlines: kinds.map(headline).collect(),
        lacks,
        sections: sections.map(|(heading, lines)| Section { heading, lines }).collect(),
    })
}

impl Changes {
    pub fn terminal(&self) -> String {
        let mut text = String::new();
        if self.is_incomplete {
            text += &format!(
                "{BAD}INCOMPLETE{BAD:#}: data is missing, so these lists may be wrong. The warnings say why.\n\n"
            );
        }
        text.extend(self.headlines.iter().map(|headline| format!("{headline}\n")));
        text.extend(
            self.lacks
                .iter()
                .map(|lack| format!("{BAD}With the earlier run as the baseline:{BAD:#} {lack}\n")),
        );
        for Section { heading, lines } in &self.sections {
            text += &format!("\n{BOLD}{heading}{BOLD:#} ({})\n", lines.len());
            text.extend(lines.iter().map(|Line { kind, function, place, detail, .. }| {
                format!("  {kind:<6} {function}  {DIM}{place}{DIM:#}  {detail}\n")
            }));
        }
        text + "\n"
    }
}
