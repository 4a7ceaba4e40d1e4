//! The data inside the page, which `js/data.js` reads. It holds rows and not sums, so that the
//! page can add up whatever a filter leaves.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use retry_coverage::data::KINDS;
use retry_coverage::data::frame::{dependency, is_toolchain_name};
use retry_coverage::data::journal_rows::REFUSED;
use retry_coverage::data::row::Status;
use serde::Serialize;

use super::source::{self, Excerpts};
use super::stacks;
use crate::analysis::health::Health;
use crate::analysis::site::Site;
use crate::analysis::{Analysis, Sort};
use crate::dataset::{Entry, FrameId};
use crate::view::rerun;

/// Stands in a stack for the outer frames that did not fit in the page.
const LEFT_OUT: &str = "[outer frames left out of this page]";

#[derive(Serialize)]
pub struct Payload<'a> {
    health: &'a Health,
    kinds: [&'static str; 2],
    sort: Sort,
    shortened: Option<Shortened>,
    texts: Vec<String>,
    /// Function and file as places in `texts`, and line.
    frames: Vec<(usize, usize, Option<u32>)>,
    sites: Vec<SiteName<'a>>,
    rows: Vec<Row>,
    /// One stack per row, as [`stacks::encode`] writes them.
    stacks: Vec<isize>,
    sources: Excerpts<'a>,
    around: u32,
}

#[derive(Serialize)]
struct Shortened {
    stacks: usize,
    callers: usize,
}

#[derive(Serialize)]
struct SiteName<'a> {
    id: &'a str,
    name: &'a str,
    #[serde(rename = "crate")]
    krate: &'a str,
}

/// Kind, status, label, test, command and detail as places in `texts`; the site and its frame's
/// depth; count, bytes, largest, held, gap and reserved; whether these are lower bounds and
/// whether the request was refused.
#[derive(Serialize)]
struct Row([usize; 6], Option<(usize, usize)>, [Option<u64>; 6], bool, bool);

#[derive(Default)]
struct Texts(IndexSet<String, RandomState>);

impl Texts {
    fn id(&mut self, text: &str) -> usize {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.to_owned()).0)
    }
}

/// A row on its way into the page.
struct Placed<'a> {
    entry: &'a Entry,
    site: Option<(usize, usize)>,
    /// Outermost first. `None` is [`LEFT_OUT`].
    stack: Vec<Option<FrameId>>,
}

impl<'a> Payload<'a> {
    /// Keeps `callers` frames outside each site, and the whole of each site's worst stack.
    pub fn new(analysis: &'a Analysis<'a>, callers: usize) -> Self {
        let sites: Vec<_> =
            analysis.sites.iter().chain(&analysis.leaks).chain(&analysis.scopes).collect();
        let placed = place(analysis, &sites, callers);
        let cut = placed.iter().filter(|row| row.stack.first() == Some(&None)).count();
        let mut texts = Texts::default();
        let (stacks, frames) = stacks::encode(placed.iter().map(|row| row.stack.as_slice()));
        let frames = frames.into_iter().map(|id| match id.map(|id| analysis.frames[id.index()]) {
            Some(at) => (texts.id(at.function), texts.id(at.file.unwrap_or_default()), at.line),
            None => (texts.id(LEFT_OUT), texts.id(""), None),
        });
        Self {
            health: &analysis.health,
            kinds: KINDS.map(|kind| kind.as_str()),
            sort: analysis.sort.unwrap_or_default(),
            shortened: (cut > 0).then_some(Shortened { stacks: cut, callers }),
            frames: frames.collect(),
            sites: names(&sites),
            rows: placed.iter().map(|placed| row(placed, &mut texts)).collect(),
            stacks,
            texts: texts.0.into_iter().collect(),
            sources: source::excerpts(&sites),
            around: source::AROUND,
        }
    }
}

/// Sorted by stack, so that neighbours share their outer frames.
fn place<'a>(analysis: &Analysis<'a>, sites: &[&Site<'a>], callers: usize) -> Vec<Placed<'a>> {
    let one = |entry: &'a Entry, site: Option<(usize, usize)>, is_whole: bool| {
        let wanted = callers.saturating_add(site.map_or(0, |(_, depth)| depth) + 1);
        let kept = if is_whole { entry.stack.len() } else { wanted.min(entry.stack.len()) };
        let mark = (kept < entry.stack.len()).then_some(None);
        let frames = entry.stack[..kept].iter().rev().copied().map(Some);
        Placed { entry, site, stack: mark.into_iter().chain(frames).collect() }
    };
    let mut placed = Vec::new();
    for (index, site) in sites.iter().enumerate() {
        let members = site.members.iter().enumerate();
        placed.extend(members.map(|(rank, it)| one(it.entry, Some((index, it.depth)), rank == 0)));
    }
    placed.extend(analysis.foreign.iter().map(|entry| one(entry, None, false)));
    for status in [Status::Nested, Status::Skipped, Status::Usage, Status::Timeline] {
        placed.extend(analysis.data.with_status(status).map(|entry| one(entry, None, true)));
    }
    for status in [Status::Covered, Status::Leaked] {
        let stackless = analysis.data.with_status(status).filter(|entry| entry.stack.is_empty());
        placed.extend(stackless.map(|entry| one(entry, None, true)));
    }
    placed.sort_by(|a, b| a.stack.cmp(&b.stack));
    placed
}

fn row(&Placed { entry, site, .. }: &Placed<'_>, texts: &mut Texts) -> Row {
    let status = entry.status.as_ref().map_or_else(String::as_str, |status| status.name());
    let command = rerun::command(entry).unwrap_or_default();
    let words = [entry.kind.as_str(), status, &entry.label, &entry.test, &command, &entry.detail];
    let n = entry.numbers;
    let figures =
        [Some(n.count), n.bytes, n.max_bytes, n.peak_bytes, n.gap_bytes, n.reserved_bytes];
    Row(words.map(|text| texts.id(text)), site, figures, n.lower_bound, entry.detail == REFUSED)
}

/// A trait method is named after its type, which may be another crate's, so it takes the crate of
/// a plainly named site in the same package folder.
fn names<'a>(sites: &[&'a Site<'a>]) -> Vec<SiteName<'a>> {
    let folder = |site: &Site<'a>| Some(site.file()?.rsplit_once("src/")?.0);
    let plain = |site: &'a Site<'a>| {
        let name = site.function.as_str();
        let jvm_package = || name.rsplitn(3, '.').nth(2);
        let first = name.split_once("::").map(|(first, _)| first).or_else(jvm_package);
        first.filter(|_| !name.starts_with('<') && !is_toolchain_name(name))
    };
    let by_folder: HashMap<_, _> =
        sites.iter().rev().filter_map(|&site| folder(site).zip(plain(site))).collect();
    let name = |&site: &&'a Site<'a>| {
        let by_neighbour = || {
            let folder = folder(site)?;
            Some(by_folder.get(folder).copied().unwrap_or(folder.trim_end_matches('/')))
        };
        let krate = site.file().and_then(dependency).or(plain(site)).or_else(by_neighbour);
        SiteName { id: &site.id, name: &site.function, krate: krate.unwrap_or_default() }
    };
    sites.iter().map(name).collect()
}
