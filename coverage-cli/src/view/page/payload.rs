//! The data inside the page, which `js/data.js` reads. It holds rows and not sums, so that the
//! page can add up whatever a filter leaves.

use std::collections::BTreeMap;

use crate::model::Class;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use retry_coverage::format::frame::{dependency, is_toolchain_name};
use retry_coverage::format::row::{Numbers, OnFailure};
use serde::Serialize;

use super::cards::{self, Card};
use super::rows::{Detail, NESTED, Placed, Unplaced, place};
use super::source::{self, Excerpts};
use super::stacks;
use crate::analysis::Analysis;
use crate::analysis::health::Health;
use crate::analysis::site::Site;
use crate::model::Run;
use crate::project::checkout::Checkout;
use crate::settings::Sort;
use crate::verdicts::Verdict;
use crate::view::scope_audit::{self, AuditRow};
use crate::view::{advice, figures};
use retry_coverage::Kind;

/// Stands in a stack for the outer frames that did not fit in the page.
const LEFT_OUT: &str = "[outer frames left out of this page]";

#[derive(Serialize)]
pub struct Payload<'a> {
    health: &'a Health,
    kinds: Vec<&'static str>,
    has_scopes: bool,
    has_reservations: bool,
    has_killed_process: bool,
    /// A figure, and the rest of its sentence.
    resident: Option<(String, String)>,
    gap_holders: Vec<GapHolder<'a>>,
    cards: Vec<Card<'a>>,
    audits: Vec<AuditRow>,
    sort: Sort,
    include_tests: bool,
    shortened: Option<Shortened>,
    texts: Vec<String>,
    /// Function and file as places in `texts`, and line.
    frames: Vec<(usize, usize, Option<u32>)>,
    sites: Vec<SiteName<'a>>,
    rows: Vec<Row>,
    /// One stack per row, as [`stacks::encode`] writes them.
    stacks: Vec<isize>,
    sources: Excerpts,
    around: u32,
}

#[derive(Serialize)]
struct Shortened {
    stacks: usize,
    callers: usize,
    /// How many stacks are only a part of a sum.
    summed: usize,
}

#[derive(Serialize)]
struct SiteName<'a> {
    id: &'a str,
    name: &'a str,
    #[serde(rename = "crate")]
    krate: &'a str,
    /// Its most, held and gap, which are not the sums of its rows', and how many rows it has.
    whole: ([Option<u64>; 3], usize),
    in_test: bool,
    /// What to do if it is uncovered.
    remedy: &'static str,
    /// What `inject` saw a failure do.
    verdict: Option<Verdict>,
    /// If it is only a wrapper: each main caller, its place, and the first of its figures.
    callers: Vec<(String, String, String)>,
    /// What to write instead, if it aborts.
    fix: Option<String>,
}

/// What a site held at the largest gap of a label.
#[derive(Serialize)]
struct GapHolder<'a> {
    kind: &'static str,
    label: &'a str,
    name: String,
    id: String,
    place: String,
    bytes: Option<u64>,
}

/// Kind, status, label, test, command, detail, inner and outer scope, and what a failure does, as places in `texts`;
/// the site and its frame's depth; count, bytes, largest, held, gap, reserved and most; and whether
/// these are lower bounds, whether most alone is, and whether the request was refused.
#[derive(Serialize)]
struct Row([u32; 9], Option<(u32, u32)>, [Option<u64>; 7], [u8; 3]);

#[derive(Default)]
struct Texts(IndexSet<String, RandomState>);

impl Texts {
    fn id(&mut self, text: &str) -> usize {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.to_owned()).0)
    }
}

impl<'a> Payload<'a> {
    pub fn new(analysis: &'a Analysis<'a>, checkout: Option<&Checkout>, detail: Detail) -> Self {
        let sites: Vec<_> =
            analysis.listed().chain(&analysis.scopes).chain(&analysis.in_scope).collect();
        let placed = place(analysis, &sites, detail);
        let (alone, sums): (Vec<_>, Vec<_>) = placed.iter().partition(|row| row.summed == 0);
        let cut = alone.iter().filter(|row| row.frames.first() == Some(&None)).count();
        let summed = sums.iter().map(|row| row.summed).sum();
        let mut rows_of_site = vec![0; sites.len()];
        placed.iter().filter_map(|it| it.row.site).for_each(|(site, _)| rows_of_site[site] += 1);
        let mut texts = Texts::default();
        let mut rows = memory_rows(analysis.run, &mut texts);
        let all =
            rows.iter().map(|_| &[][..]).chain(placed.iter().map(|row| row.frames.as_slice()));
        let (stacks, frames) = stacks::encode(all);
        rows.extend(placed.iter().map(|placed| row(analysis.run, placed, &mut texts)));
        let frames = frames.into_iter().map(|id| match id.map(|id| analysis.frames[id.index()]) {
            Some(at) => (texts.id(at.function), texts.id(at.file.unwrap_or_default()), at.line),
            None => (texts.id(LEFT_OUT), texts.id(""), None),
        });
        Self {
            health: &analysis.health,
            kinds: analysis.kinds().into_iter().map(Kind::as_str).collect(),
            has_scopes: analysis.run.has_scopes(),
            has_reservations: analysis.run.has_reservations(),
            has_killed_process: analysis.run.has_killed_process(),
            resident: figures::resident(analysis),
            gap_holders: gap_holders(analysis),
            cards: cards::of(analysis),
            audits: scope_audit::rows(analysis.run),
            sort: analysis.sort.unwrap_or_default(),
            include_tests: analysis.include_tests,
            shortened: (cut + summed > 0).then_some(Shortened {
                stacks: cut,
                callers: detail.callers,
                summed,
            }),
            frames: frames.collect(),
            sites: names(analysis, &sites, &rows_of_site),
            rows,
            stacks,
            texts: texts.0.into_iter().collect(),
            sources: checkout.map(|it| source::excerpts(it, &sites)).unwrap_or_default(),
            around: source::AROUND,
        }
    }
}

fn gap_holders<'a>(analysis: &Analysis<'a>) -> Vec<GapHolder<'a>> {
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    analysis
        .run
        .at_label_gaps
        .iter()
        .for_each(|it| by_label.entry(&*it.label).or_default().push(it));
    let of_label = |(label, stacks)| {
        analysis.sites_of(stacks, Sort::Gap).into_iter().map(move |site| {
            let bytes = site
                .members
                .iter()
                .filter_map(|it| it.stack.numbers().gap_bytes)
                .reduce(u64::saturating_add);
            GapHolder {
                kind: site.kind.as_str(),
                label,
                place: site.place(),
                bytes,
                name: site.function,
                id: site.id,
            }
        })
    };
    by_label.into_iter().flat_map(of_label).collect()
}

/// The rows of the Memory view, which have no stacks.
fn memory_rows(run: &Run, texts: &mut Texts) -> Vec<Row> {
    fn text<const N: usize>(samples: &[[u64; N]]) -> String {
        Vec::from_iter(samples.iter().map(|it| it.map(|number| number.to_string()).join("/")))
            .join(" ")
    }
    let mut row =
        |kind: Kind, status, label: &str, detail: &str, [held, gap, reserved]: [Option<u64>; 3]| {
            let words = [kind.as_str(), status, label, "", "", detail, "", "", ""];
            Row(
                words.map(|text| texts.id(text) as u32),
                None,
                [Some(1), None, None, held, gap, reserved, None],
                [run.has_killed_process().into(), 0, 0],
            )
        };
    let mut rows = Vec::new();
    for it in &run.usages {
        rows.push(row(
            it.kind,
            "usage",
            &it.label,
            "",
            [it.peak_bytes, it.gap_bytes, it.reserved_bytes],
        ));
    }
    rows.extend(
        run.timelines.iter().map(|it| row(it.kind, "timeline", "", &text(&it.samples), [None; 3])),
    );
    rows.extend(
        run.residency
            .iter()
            .map(|it| row(Kind::Host, "resident", "", &text(&it.samples), [None; 3])),
    );
    rows
}

fn row(run: &Run, placed: &Placed<'_>, texts: &mut Texts) -> Row {
    let &Placed { row: Unplaced { stack, status, site }, figures, high_water_is_bound, .. } =
        placed;
    let on_failure = site.map_or(stack.on_failure, |(_, member)| member.on_failure);
    let is_of_scopes = status == NESTED || status == Class::Covered.name();
    let scopes = if is_of_scopes { &stack.frames } else { &stack.scope };
    let scope = |depth| scopes.get(depth).map_or("", |&id| run.frame_text(id));
    let command = stack.rerun(&run.frames).unwrap_or_default();
    let words = [
        stack.kind.as_str(),
        status,
        &stack.label,
        &stack.witness.test,
        &command,
        "",
        scope(0),
        scope(1),
        on_failure.name(),
    ];
    let n = Numbers::from(figures);
    let figures = [
        Some(n.count),
        n.bytes,
        n.max_bytes,
        n.peak_bytes,
        n.gap_bytes,
        n.reserved_bytes,
        Sort::Most.weight(&n),
    ];
    let flags = [n.lower_bound, high_water_is_bound, stack.was_refused];
    let site = site.map(|(index, member)| (index as u32, member.depth as u32));
    Row(words.map(|text| texts.id(text) as u32), site, figures, flags.map(u8::from))
}

/// A trait method is named after its type, which may be another crate's, so it takes the crate of
/// a plainly named site in the same package folder.
fn names<'a>(analysis: &Analysis<'a>, sites: &[&'a Site<'a>], rows: &[usize]) -> Vec<SiteName<'a>> {
    let folder = |site: &Site<'a>| Some(site.file()?.rsplit_once("src/")?.0);
    let plain = |site: &'a Site<'a>| {
        let name = site.function.as_str();
        let jvm_package = || name.rsplitn(3, '.').nth(2);
        let first = name.split_once("::").map(|(first, _)| first).or_else(jvm_package);
        first.filter(|_| !name.starts_with('<') && !is_toolchain_name(name))
    };
    let by_folder: HashMap<_, _> =
        sites.iter().rev().filter_map(|&site| folder(site).zip(plain(site))).collect();
    let name = |(&site, &rows): (&&'a Site<'a>, &usize)| {
        let by_neighbour = || {
            let folder = folder(site)?;
            Some(by_folder.get(folder).copied().unwrap_or(folder.trim_end_matches('/')))
        };
        let krate = site.file().and_then(dependency).or(plain(site)).or_else(by_neighbour);
        SiteName {
            id: &site.id,
            name: &site.function,
            krate: krate.unwrap_or_default(),
            whole: ([Sort::Most, Sort::Held, Sort::Gap].map(|it| it.weight(&site.numbers)), rows),
            in_test: site.in_test,
            remedy: advice::remedy(analysis, site),
            verdict: site.verdict(),
            callers: (figures::callers(analysis, site).into_iter())
                .map(|(name, place, [first, ..])| (name, place, first))
                .collect(),
            fix: (site.on_failure == OnFailure::Aborts).then(|| advice::instead(analysis, site)),
        }
    };
    sites.iter().zip(rows).map(name).collect()
}
