//! The data inside the page, which `js/data.js` reads. It holds rows and not sums, so that the
//! page can add up whatever a filter leaves.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use retry_coverage::format::KINDS;
use retry_coverage::format::frame::{dependency, is_toolchain_name};
use retry_coverage::format::row::{Numbers, OnFailure, REFUSED, Status};
use serde::Serialize;

use super::cards::{self, Card};
use super::rows::{Detail, Placed, place};
use super::source::{self, Excerpts};
use super::stacks;
use crate::analysis::Analysis;
use crate::analysis::health::Health;
use crate::analysis::site::Site;
use crate::input::checkout::Checkout;
use crate::input::dataset::FrameId;
use crate::settings::Sort;
use crate::view::advice;
use crate::view::scope_audit::{self, AuditRow};

/// Stands in a stack for the outer frames that did not fit in the page.
const LEFT_OUT: &str = "[outer frames left out of this page]";

#[derive(Serialize)]
pub struct Payload<'a> {
    health: &'a Health,
    kinds: [&'static str; 2],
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
    /// How to cover it.
    cover: &'static str,
    /// What to write instead, if it aborts.
    fix: Option<String>,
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
        let cut = alone.iter().filter(|row| row.stack.first() == Some(&None)).count();
        let summed = sums.iter().map(|row| row.summed).sum();
        let mut rows_of_site = vec![0; sites.len()];
        placed.iter().filter_map(|row| row.site).for_each(|(site, _)| rows_of_site[site] += 1);
        let mut texts = Texts::default();
        let (stacks, frames) = stacks::encode(placed.iter().map(|row| row.stack.as_slice()));
        let frames = frames.into_iter().map(|id| match id.map(|id| analysis.frames[id.index()]) {
            Some(at) => (texts.id(at.function), texts.id(at.file.unwrap_or_default()), at.line),
            None => (texts.id(LEFT_OUT), texts.id(""), None),
        });
        Self {
            health: &analysis.health,
            kinds: KINDS.map(|kind| kind.as_str()),
            cards: cards::of(analysis),
            audits: scope_audit::rows(analysis.data),
            sort: analysis.sort.unwrap_or_default(),
            include_tests: analysis.include_tests,
            shortened: (cut + summed > 0).then_some(Shortened {
                stacks: cut,
                callers: detail.callers,
                summed,
            }),
            frames: frames.collect(),
            sites: names(analysis, &sites, &rows_of_site),
            rows: placed.iter().map(|placed| row(analysis, placed, &mut texts)).collect(),
            stacks,
            texts: texts.0.into_iter().collect(),
            sources: checkout.map(|it| source::excerpts(it, &sites)).unwrap_or_default(),
            around: source::AROUND,
        }
    }
}

fn row(
    analysis: &Analysis<'_>,
    &Placed { entry, site, figures, most_is_bound, .. }: &Placed<'_>,
    texts: &mut Texts,
) -> Row {
    let member = site.map(|(_, member)| member);
    let on_failure = member.map_or(entry.on_failure, |member| member.on_failure);
    let (status, scope) = match entry.status.as_ref().ok().copied() {
        Some(Status::InScope) if on_failure == OnFailure::Aborts => {
            (Some(Status::AbortsInScope), &entry.scope)
        }
        status @ Some(Status::Covered | Status::Nested) => (status, &entry.stack),
        status => (status, &entry.scope),
    };
    let command = entry.rerun(&analysis.data.frames).unwrap_or_default();
    let scope =
        |depth| scope.get(depth).map_or("", |id: &FrameId| &analysis.data.frames[id.index()]);
    let status = status.map_or("", Status::name);
    let words = [
        entry.kind.as_str(),
        status,
        &entry.label,
        &entry.test,
        &command,
        &entry.detail,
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
    let flags = [n.lower_bound, most_is_bound, *entry.detail == *REFUSED];
    let site = site.map(|(index, member)| (index as u32, member.depth as u32));
    Row(words.map(|text| texts.id(text) as u32), site, figures, flags.map(u8::from))
}

/// A trait method is named after its type, which may be another crate's, so it takes the crate of
/// a plainly named site in the same package folder.
fn names<'a>(analysis: &Analysis<'_>, sites: &[&'a Site<'a>], rows: &[usize]) -> Vec<SiteName<'a>> {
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
            cover: advice::cover(site),
            fix: (site.on_failure == OnFailure::Aborts).then(|| advice::instead(analysis, site)),
        }
    };
    sites.iter().zip(rows).map(name).collect()
}
