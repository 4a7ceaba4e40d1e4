//! `report.json`. Later releases only add fields.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use retry_coverage::Kind;
use retry_coverage::format::KINDS;
use retry_coverage::format::row::Numbers;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::analysis::callers;
use crate::analysis::health::Health;
use crate::analysis::scope_audit::{ScopeAudit, scope_audits};
use crate::analysis::site::{Caller, Line, Site};
use crate::model::{Blame, Stack};
use crate::settings::Sort;
use crate::verdicts::{Tried, Verdict, damage};

#[derive(Serialize)]
pub struct Report<'a> {
    complete: bool,
    #[serde(flatten)]
    health: &'a Health,
    sort: Sort,
    kinds: BTreeMap<&'static str, KindTotals>,
    sites: Vec<SiteRecord<'a>>,
    scopes: Vec<SiteRecord<'a>>,
    scope_audits: Vec<ScopeAudit<'a>>,
    nested: Vec<Nested<'a>>,
    labels: Vec<Usage<'a>>,
    verdicts: &'a [Tried],
    damage: &'a [damage::Finding],
}

/// The empty label is the whole process.
#[derive(Serialize)]
struct Usage<'a> {
    kind: &'static str,
    label: &'a str,
    peak_bytes: Option<u64>,
    reserved_bytes: Option<u64>,
    gap_bytes: Option<u64>,
    lower_bound: bool,
}

#[derive(Serialize)]
pub struct Figures {
    count: u64,
    bytes: Option<u64>,
    max_bytes: Option<u64>,
    most_bytes: Option<u64>,
    peak_bytes: Option<u64>,
    gap_bytes: Option<u64>,
    lower_bound: bool,
}

impl From<Numbers> for Figures {
    fn from(
        Numbers { count, bytes, max_bytes, most_bytes, peak_bytes, gap_bytes, lower_bound, .. }: Numbers,
    ) -> Self {
        Self { count, bytes, max_bytes, most_bytes, peak_bytes, gap_bytes, lower_bound }
    }
}

#[derive(Serialize)]
struct KindTotals {
    percent_of_bytes_covered: Option<f64>,
    /// Covered, and known to fail safely.
    percent_of_bytes_recoverable: Option<f64>,
    percent_of_sites_covered: Option<f64>,
    sites: usize,
    sites_that_abort: usize,
    aborts_in_scope: usize,
    test_sites: usize,
    scopes: usize,
    covered: Figures,
    in_tests: Figures,
    uncovered: Figures,
    no_own_frame: Figures,
    skipped: Figures,
    /// For HOST: the most that any process had resident.
    resident_bytes: Option<u64>,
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
    /// Reaches the site again.
    command: Option<String>,
    refused: bool,
    in_test: bool,
    blame: Blame,
    on_failure: Option<&'static str>,
    /// What `inject` saw a failure do.
    verdict: Option<Verdict>,
    lines: Vec<LineRecord<'a>>,
    /// The main ones, if it is only a wrapper.
    callers: Vec<CallerRecord<'a>>,
}

#[derive(Serialize)]
struct CallerRecord<'a> {
    function: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct LineRecord<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    on_failure: Option<&'static str>,
    #[serde(flatten)]
    figures: Figures,
}

impl<'a> SiteRecord<'a> {
    fn of(site: &'a Site<'a>, analysis: &Analysis<'a>) -> Self {
        let example = site.example();
        Self {
            kind: site.kind.as_str(),
            status: site.status.name(),
            function: &site.function,
            file: site.file(),
            line: site.line(),
            figures: site.numbers.into(),
            stacks: site.members.len(),
            labels: site.labels(),
            test: &example.witness.test,
            package: &example.witness.package,
            command: example.rerun(&analysis.run.frames),
            refused: site.was_refused(),
            in_test: site.in_test,
            blame: site.blame(),
            on_failure: site.on_failure.known_name(),
            verdict: site.verdict(),
            callers: (callers::main(analysis, site).into_iter())
                .map(|Caller { frame, numbers, .. }| (analysis.frames[frame.index()], numbers))
                .map(|(frame, numbers)| CallerRecord {
                    function: frame.function,
                    file: frame.file,
                    line: frame.line,
                    figures: numbers.into(),
                })
                .collect(),
            lines: (site.lines.iter())
                .map(|&Line { file, line, numbers, on_failure }| LineRecord {
                    file,
                    line,
                    on_failure: on_failure.known_name(),
                    figures: numbers.into(),
                })
                .collect(),
        }
    }
}

#[derive(Serialize)]
struct Nested<'a> {
    inner: &'a str,
    outer: &'a str,
    label: &'a str,
    count: u64,
    /// The largest of the stacks that allocated inside both.
    stacks: Vec<StackRecord<'a>>,
}

#[derive(Serialize)]
struct StackRecord<'a> {
    kind: &'static str,
    /// Innermost first.
    frames: Vec<&'a str>,
    on_failure: Option<&'static str>,
    #[serde(flatten)]
    figures: Figures,
}

/// These keep the file small. The CSV has every stack whole.
const NESTED_STACKS: usize = 10;
const NESTED_FRAMES: usize = 16;

fn largest_stacks<'a>(analysis: &'a Analysis<'a>, mut stacks: Vec<&Stack>) -> Vec<StackRecord<'a>> {
    stacks.sort_by_key(|stack| Reverse(Sort::Most.rank(&stack.figures())));
    let record = |stack: &Stack| StackRecord {
        kind: stack.kind.as_str(),
        frames: stack
            .frames
            .iter()
            .take(NESTED_FRAMES)
            .map(|id| &*analysis.run.frames[id.index()])
            .collect(),
        on_failure: stack.on_failure.known_name(),
        figures: stack.figures().into(),
    };
    stacks.into_iter().take(NESTED_STACKS).map(record).collect()
}

impl<'a> Report<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let kinds = KINDS.map(|kind| {
            let totals = analysis.totals(kind);
            let record = KindTotals {
                percent_of_bytes_covered: totals.percent_of_bytes(),
                percent_of_sites_covered: totals.percent_of_sites(),
                percent_of_bytes_recoverable: totals.percent_recoverable().map(|[least, _]| least),
                sites: totals.sites,
                sites_that_abort: totals.sites_that_abort,
                aborts_in_scope: totals.aborts_in_scope,
                test_sites: totals.test_sites,
                in_tests: totals.in_tests.into(),
                scopes: totals.scopes,
                covered: totals.covered.into(),
                uncovered: totals.uncovered.into(),
                no_own_frame: totals.foreign.into(),
                skipped: totals.skipped.into(),
                resident_bytes: analysis.resident_bytes().filter(|_| kind == Kind::Host),
            };
            (kind.as_str(), record)
        });
        let mut inside = BTreeMap::<_, Vec<_>>::new();
        for stack in analysis.run.in_scope.iter().filter(|stack| stack.scope.len() > 1) {
            inside.entry((&stack.scope, &stack.label)).or_default().push(stack);
        }
        let nested = analysis.run.nested.iter().map(|stack| {
            let frame = |depth: usize| {
                stack.frames.get(depth).map_or("", |id| &analysis.run.frames[id.index()])
            };
            Nested {
                inner: frame(0),
                outer: frame(1),
                label: &stack.label,
                count: stack.numbers().count,
                stacks: largest_stacks(
                    analysis,
                    inside.remove(&(&stack.frames, &stack.label)).unwrap_or_default(),
                ),
            }
        });
        let labels = analysis.run.usages.iter().map(|usage| Usage {
            kind: usage.kind.as_str(),
            label: &usage.label,
            peak_bytes: usage.peak_bytes,
            reserved_bytes: usage.reserved_bytes,
            gap_bytes: usage.gap_bytes,
            lower_bound: analysis.run.has_killed_process(),
        });
        Self {
            labels: labels.collect(),
            damage: &analysis.damaged,
            verdicts: analysis.campaign.as_ref().map_or(&[], |campaign| &campaign.sites),
            complete: analysis.health.is_complete(),
            health: &analysis.health,
            sort: analysis.sort.unwrap_or_default(),
            kinds: kinds.into(),
            sites: analysis.listed().map(|site| SiteRecord::of(site, analysis)).collect(),
            scopes: analysis.scopes.iter().map(|site| SiteRecord::of(site, analysis)).collect(),
            scope_audits: scope_audits(analysis.run),
            nested: nested.collect(),
        }
    }
}
