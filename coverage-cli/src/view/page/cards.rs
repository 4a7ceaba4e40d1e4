//! What the top of the page says of one kind, under one label or all. The page only lays it out.

use retry_coverage::Kind;
use retry_coverage::format::row::Numbers;
use serde::Serialize;

use crate::analysis::{Analysis, Totals};
use crate::view::figures;
use crate::words::{counted, percent, size};

#[derive(Default, Serialize)]
pub struct Card<'a> {
    kind: &'static str,
    label: &'a str,
    /// Why there is no share, if that is all there is to say.
    unmeasured: Option<String>,
    /// A figure, and what it is.
    stats: Vec<(String, String)>,
    /// A part's name, its share of the bar in percent, and its words.
    meter: Vec<(&'static str, f64, String)>,
    asides: Vec<String>,
    /// Each part's name, and what it held at the peak and at the largest gap.
    holders: Vec<(&'static str, Option<u64>, Option<u64>)>,
}

pub fn of<'a>(analysis: &Analysis<'a>) -> Vec<Card<'a>> {
    analysis.by_label.iter().map(|(&(kind, label), totals)| card(kind, label, totals)).collect()
}

fn card<'a>(kind: Kind, label: &'a str, totals: &Totals) -> Card<'a> {
    let parts = [
        ("Uncovered sites", totals.uncovered),
        ("Covered scopes", totals.covered),
        ("Test code", totals.in_tests),
        ("No frame of your own", totals.foreign),
        ("Below RETRY_COVERAGE_MIN_SIZE", totals.skipped),
    ];
    let holders = parts.into_iter().filter(|(_, part)| part.count > 0);
    let holders = holders.map(|(name, part)| (name, part.peak_bytes, part.gap_bytes)).collect();
    let card = Card { kind: kind.as_str(), label, holders, ..Card::default() };
    let why = match totals.unmeasured {
        Some(_) => Some(figures::headline(totals).replacen("not measured: ", "", 1)),
        None if !totals.is_empty() => None,
        None if kind == Kind::Device => Some("no allocation was recorded; device memory shows only if your pool or CUDA capture reports it".into()),
        None => Some("no allocation was recorded".into()),
    };
    match why {
        Some(why) => {
            Card { unmeasured: Some(format!("{}{}.", why[..1].to_uppercase(), &why[1..])), ..card }
        }
        None => Card { stats: stats(totals), meter: meter(totals), asides: asides(totals), ..card },
    }
}

fn stats(totals: &Totals) -> Vec<(String, String)> {
    let sites = (
        number(totals.sites),
        format!("uncovered site{}", if totals.sites == 1 { "" } else { "s" }),
    );
    let alone = |text: &str| (text.to_owned(), String::new());
    let first = match totals.percent_of_bytes() {
        _ if totals.has_no_scopes() => {
            return vec![sites, (number(totals.sites_that_abort), "would abort on failure".into())];
        }
        Some(share) => (percent(share), format!("of {} covered", size(totals.bytes()))),
        None if totals.sites > 0 || totals.lacks_sizes() => alone("Sizes unknown"),
        None if totals.in_tests.count > 0 => alone("Only test code allocated"),
        None => alone("Your own code allocated nothing"),
    };
    let recoverable = figures::recoverable(totals).map(|share| (share, "can recover".into()));
    let of_sites =
        totals.percent_of_sites().map(|share| (percent(share), "of sites covered".into()));
    [first].into_iter().chain(recoverable).chain(of_sites).chain([sites]).collect()
}

fn number(count: usize) -> String {
    indicatif::HumanCount(count as u64).to_string()
}

fn meter(totals: &Totals) -> Vec<(&'static str, f64, String)> {
    let bytes = |part: Numbers| part.bytes.unwrap_or(0);
    let parts = [
        (
            "covered",
            totals.covered,
            bytes(totals.covered).saturating_sub(bytes(totals.aborting)),
            "covered",
        ),
        ("aborting", totals.aborting, bytes(totals.aborting), "of it aborts"),
        ("uncovered", totals.uncovered, bytes(totals.uncovered), "uncovered"),
        ("skipped", totals.skipped, bytes(totals.skipped), "below RETRY_COVERAGE_MIN_SIZE"),
    ];
    let has_share = totals.percent_of_bytes().is_some() && !totals.has_no_scopes();
    let shown = parts.into_iter().filter(|(_, part, ..)| has_share && bytes(*part) > 0);
    let segment = |(name, part, width, words): (_, Numbers, u64, _)| {
        let at_least = if part.lower_bound { "≥" } else { "" };
        (
            name,
            width as f64 * 100.0 / totals.bytes() as f64,
            format!("{at_least}{} {words}", size(part.bytes)),
        )
    };
    shown.map(segment).collect()
}

fn asides(totals: &Totals) -> Vec<String> {
    let amount = |part: Numbers| part.bytes.map_or_else(|| counted(part.count, "allocation"), size);
    let parts = [
        (totals.in_tests, "in test code, left out"),
        (totals.foreign, "with no frame of your own, left out"),
    ];
    let skipped =
        meter(totals).is_empty().then_some((totals.skipped, "below RETRY_COVERAGE_MIN_SIZE"));
    let parts = parts.into_iter().chain(skipped).filter(|(part, _)| part.count > 0);
    let scopes = match totals.percent_of_sites() {
        _ if totals.has_no_scopes() => Some("No retry scopes".to_owned()),
        share => share.map(|_| {
            format!(
                "Sites covered: {} a scope, against {}",
                match totals.scopes {
                    1 => "1 function opens".into(),
                    many => format!("{} functions open", number(many)),
                },
                counted(totals.sites as u64, "uncovered site")
            )
        }),
    };
    parts.map(|(part, why)| format!("{} {why}", amount(part))).chain(scopes).collect()
}
