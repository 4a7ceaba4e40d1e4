//! `report.json`. Later releases only add fields.

use std::collections::{BTreeMap, BTreeSet};

use retry_coverage::data::KINDS;
use retry_coverage::data::row::{Numbers, Status};
use serde::Serialize;

use crate::analysis::health::Health;
use crate::analysis::site::Site;
use crate::analysis::{Analysis, Sort};
use crate::inject::verdicts::Tried;

#[derive(Serialize)]
pub struct Report<'a> {
    complete: bool,
    #[serde(flatten)]
    health: &'a Health,
    sort: Sort,
    kinds: BTreeMap<&'static str, KindTotals>,
    sites: Vec<SiteRecord<'a>>,
    scopes: Vec<SiteRecord<'a>>,
    nested: Vec<Nested<'a>>,
    labels: Vec<Usage<'a>>,
    verdicts: &'a [Tried],
}

/// The empty label is the whole process.
#[derive(Serialize)]
struct Usage<'a> {
    kind: &'static str,
    label: &'a str,
    peak_bytes: Option<u64>,
    reserved_bytes: Option<u64>,
    gap_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct Figures {
    count: u64,
    bytes: Option<u64>,
    max_bytes: Option<u64>,
    peak_bytes: Option<u64>,
    gap_bytes: Option<u64>,
    lower_bound: bool,
}

impl From<Numbers> for Figures {
    fn from(
        Numbers { count, bytes, max_bytes, peak_bytes, gap_bytes, lower_bound, .. }: Numbers,
    ) -> Self {
        Self { count, bytes, max_bytes, peak_bytes, gap_bytes, lower_bound }
    }
}

#[derive(Serialize)]
struct KindTotals {
    percent_of_bytes_covered: Option<f64>,
    percent_of_sites_covered: Option<f64>,
    sites: usize,
    scopes: usize,
    covered: Figures,
    uncovered: Figures,
    no_own_frame: Figures,
    skipped: Figures,
}

#[derive(Serialize)]
pub struct SiteRecord<'a> {
    kind: &'static str,
    status: &'static str,
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    #[serde(flatten)]
    figures: Figures,
    stacks: usize,
    labels: BTreeSet<&'a str>,
    test: &'a str,
    package: &'a str,
    refused: bool,
}

impl<'a> From<&'a Site<'a>> for SiteRecord<'a> {
    fn from(site: &'a Site<'a>) -> Self {
        Self {
            kind: site.kind.as_str(),
            status: site.status.name(),
            function: &site.function,
            file: site.file(),
            line: site.line(),
            figures: site.numbers.into(),
            stacks: site.members.len(),
            labels: site.labels(),
            test: &site.witness().test,
            package: &site.witness().package,
            refused: site.was_refused(),
        }
    }
}

#[derive(Serialize)]
struct Nested<'a> {
    inner: &'a str,
    outer: &'a str,
    label: &'a str,
    count: u64,
}

impl<'a> Report<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let kinds = KINDS.map(|kind| {
            let totals = analysis.totals(kind);
            let record = KindTotals {
                percent_of_bytes_covered: totals.percent_of_bytes(),
                percent_of_sites_covered: totals.percent_of_sites(),
                sites: totals.sites,
                scopes: totals.scopes,
                covered: totals.covered.into(),
                uncovered: totals.uncovered.into(),
                no_own_frame: totals.foreign.into(),
                skipped: totals.skipped.into(),
            };
            (kind.as_str(), record)
        });
        let nested = analysis.data.with_status(Status::Nested).map(|entry| {
            let frame = |depth: usize| {
                entry.stack.get(depth).map_or("", |id| &analysis.data.frames[id.index()])
            };
            Nested {
                inner: frame(0),
                outer: frame(1),
                label: &entry.label,
                count: entry.numbers.count,
            }
        });
        let labels = analysis.data.with_status(Status::Usage).map(|entry| {
            let Numbers { peak_bytes, reserved_bytes, gap_bytes, .. } = entry.numbers;
            Usage {
                kind: entry.kind.as_str(),
                label: &entry.label,
                peak_bytes,
                reserved_bytes,
                gap_bytes,
            }
        });
        Self {
            labels: labels.collect(),
            verdicts: analysis.campaign.as_ref().map_or(&[], |campaign| &campaign.sites),
            complete: analysis.health.is_complete(),
            health: &analysis.health,
            sort: analysis.sort.unwrap_or_default(),
            kinds: kinds.into(),
            sites: analysis.sites.iter().chain(&analysis.leaks).map(Into::into).collect(),
            scopes: analysis.scopes.iter().map(Into::into).collect(),
            nested: nested.collect(),
        }
    }
}
