//! From rows to ranked sites.

pub mod health;
pub mod identity;
mod ownership;
pub mod site;
mod sort;

use std::cmp::Reverse;

use anyhow::Result;
use foldhash::HashMap;
use retry_coverage::Kind;
use retry_coverage::data::frame::{Frame, UNKNOWN};
use retry_coverage::data::row::{Numbers, Status};

use crate::dataset::{Dataset, Entry};
use crate::inject::verdicts::Campaign;
use crate::settings::Settings;
use health::Health;
use ownership::Owner;
use site::{Member, Site};
pub use sort::Sort;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Sites")]
pub struct Options {
    /// The crates, paths or functions that are your code [default: the workspace]
    #[arg(long, value_name = "GLOB", env = "RETRY_COVERAGE_OWN")]
    own: Vec<String>,
    /// Allocation helpers to step over, so that their callers are the sites
    #[arg(long, value_name = "GLOB", env = "RETRY_COVERAGE_SKIP")]
    skip: Vec<String>,
    /// What to rank by and draw [default: rank by held, draw bytes]
    #[arg(long, value_name = "WEIGHT", env = "RETRY_COVERAGE_SORT")]
    sort: Option<Sort>,
}

impl Options {
    /// Each is the flags', or the settings' where no flag was given.
    fn own_and_skip<'a>(&'a self, settings: &'a Settings) -> (&'a [String], &'a [String]) {
        let own = if self.own.is_empty() { &settings.own } else { &self.own };
        let skip = if self.skip.is_empty() { &settings.skip } else { &self.skip };
        (own, skip)
    }

    /// What decides a site, as flags for a command that must find the same ones.
    pub fn flags(&self, settings: &Settings) -> Vec<String> {
        let (own, skip) = self.own_and_skip(settings);
        let own = own.iter().map(|glob| format!("--own={glob}"));
        own.chain(skip.iter().map(|glob| format!("--skip={glob}"))).collect()
    }
}

/// One kind's totals.
#[derive(Default)]
pub struct Totals {
    pub covered: Numbers,
    /// At sites.
    pub uncovered: Numbers,
    /// Uncovered, with no own frame: the test harness and the like. No part of the share.
    pub foreign: Numbers,
    /// Uncovered, and too small to have been unwound.
    pub skipped: Numbers,
    pub sites: usize,
    pub scopes: usize,
    /// Capture of this kind was asked for, and did not happen.
    pub is_uncaptured: bool,
}

impl Totals {
    pub fn is_empty(&self) -> bool {
        [self.covered, self.uncovered, self.foreign, self.skipped]
            .iter()
            .all(|numbers| numbers.count == 0)
    }

    pub fn bytes(&self) -> u64 {
        [self.covered, self.uncovered, self.skipped]
            .iter()
            .filter_map(|numbers| numbers.bytes)
            .fold(0, u64::saturating_add)
    }

    /// `None` if no sizes are known.
    pub fn percent_of_bytes(&self) -> Option<f64> {
        let is_known =
            self.bytes() > 0 && (self.uncovered.count == 0 || self.uncovered.bytes.is_some());
        is_known.then(|| self.covered.bytes.unwrap_or(0) as f64 * 100.0 / self.bytes() as f64)
    }

    /// Functions that open a scope, as a share of those and the uncovered sites.
    pub fn percent_of_sites(&self) -> Option<f64> {
        // A file without sizes lists no scopes either.
        (self.sites + self.scopes > 0 && (self.sites == 0 || self.uncovered.bytes.is_some()))
            .then(|| self.scopes as f64 * 100.0 / (self.sites + self.scopes) as f64)
    }
}

pub struct Analysis<'a> {
    pub data: &'a Dataset,
    /// By `FrameId`.
    pub frames: Vec<Frame<'a>>,
    pub health: Health,
    /// `None` unless the user chose.
    pub sort: Option<Sort>,
    /// Uncovered, worst first.
    pub sites: Vec<Site<'a>>,
    pub leaks: Vec<Site<'a>>,
    pub scopes: Vec<Site<'a>>,
    /// Uncovered rows with no own frame.
    pub foreign: Vec<&'a Entry>,
    /// Verdicts from `inject`.
    pub campaign: Option<Campaign>,
}

impl<'a> Analysis<'a> {
    /// Also tells the user what is wrong with the data.
    pub fn new(data: &'a Dataset, options: &Options, settings: &Settings) -> Result<Self> {
        let frames: Vec<_> = data.frames.iter().map(|text| Frame::parse(text)).collect();
        let names = identity::of_frames(&frames);
        let (own, skip) = options.own_and_skip(settings);
        let (owners, owns_nothing) = ownership::judge(&frames, &names, own, skip)?;
        let sort = options.sort.or(settings.sort);
        let grouping = Grouping {
            data,
            frames: &frames,
            names: &names,
            owners: &owners,
            sort: sort.unwrap_or_default(),
        };
        let (sites, foreign) = grouping.sites(Status::Uncovered);
        let scopes = grouping.sites(Status::Covered).0;
        let leaks = Grouping { sort: Sort::Bytes, ..grouping }.sites(Status::Leaked).0;
        let mut health = Health::of(data);
        if owns_nothing && !foreign.is_empty() {
            health
                .problems
                .push("no frame matches `own`, so no stack has a site; correct the pattern".into());
        }
        let is_unknown =
            |entry: &&Entry| entry.stack.iter().all(|id| frames[id.index()].function == UNKNOWN);
        if foreign.iter().any(|entry| entry.kind == Kind::Device && is_unknown(entry)) {
            health.problems.push(
                "DEVICE stacks could not be unwound to any caller; build with unwind tables".into(),
            );
        }
        health.tell();
        Ok(Self { data, frames, health, sort, sites, leaks, scopes, foreign, campaign: None })
    }

    pub fn sites_of(&self, kind: Kind) -> impl Iterator<Item = &Site<'a>> + Clone {
        self.sites.iter().filter(move |site| site.kind == kind)
    }

    pub fn totals(&self, kind: Kind) -> Totals {
        fn sum<'e>(kind: Kind, entries: impl Iterator<Item = &'e Entry>) -> Numbers {
            let mut total = Numbers::default();
            entries.filter(|entry| entry.kind == kind).for_each(|entry| total.add(entry.numbers));
            total
        }
        Totals {
            covered: sum(kind, self.data.with_status(Status::Covered)),
            uncovered: sum(
                kind,
                self.sites.iter().flat_map(|site| &site.members).map(|member| member.entry),
            ),
            foreign: sum(kind, self.foreign.iter().copied()),
            skipped: sum(kind, self.data.with_status(Status::Skipped)),
            is_uncaptured: kind == Kind::Device
                && self.data.with_status(Status::Incomplete).any(|entry| entry.kind == kind),
            sites: self.sites_of(kind).count(),
            scopes: self.scopes.iter().filter(|scope| scope.kind == kind).count(),
        }
    }
}

struct Grouping<'a, 'b> {
    data: &'a Dataset,
    frames: &'b [Frame<'a>],
    names: &'b [String],
    owners: &'b [Owner],
    sort: Sort,
}

impl<'a> Grouping<'a, '_> {
    /// The ranked sites of one status, and the rows that have none.
    fn sites(&self, status: Status) -> (Vec<Site<'a>>, Vec<&'a Entry>) {
        let (mut groups, mut foreign) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        for entry in self.data.with_status(status) {
            let stack = entry
                .stack
                .iter()
                .map(|id| (self.owners[id.index()], self.frames[id.index()].file.is_some()));
            // A scope counts wherever it is opened, and no leak may go unlisted.
            let anywhere = (status != Status::Uncovered && !entry.stack.is_empty()).then_some(0);
            match ownership::site_in(stack).or(anywhere) {
                Some(depth) => groups
                    .entry((entry.kind, self.identity(entry, depth)))
                    .or_default()
                    .push(Member { entry, depth }),
                None => foreign.push(entry),
            }
        }
        let mut sites: Vec<_> = (groups.into_iter())
            .map(|((kind, (function, file)), members)| {
                let id = site::id(function, file);
                let mut site =
                    Site::new(status, function.to_owned(), id, members, self.frames, self.sort);
                self.cap_holdings(kind, &mut site.numbers);
                site
            })
            .collect();
        sites.sort_by_cached_key(|site| {
            (Reverse(self.sort.rank(&site.numbers)), site.kind, site.id.clone())
        });
        (sites, foreign)
    }

    /// Inlined functions have bare names, which need their file, and inlined closures have none.
    fn identity(&self, entry: &Entry, depth: usize) -> (&str, Option<&'a str>) {
        let file = self.frames[entry.stack[depth].index()].file;
        let in_file = entry.stack[depth..].iter().filter(|id| self.frames[id.index()].file == file);
        let name = in_file
            .map(|id| self.names[id.index()].as_str())
            .find(|name| !name.is_empty())
            .unwrap_or("{closure}");
        (name, file.filter(|_| site::is_bare(name)))
    }

    /// A site's stacks may have peaked in different processes. No site held more than a process did.
    fn cap_holdings(&self, kind: Kind, numbers: &mut Numbers) {
        // Entries are sorted by status, kind and then label, and the process's label is empty.
        let first = self
            .data
            .entries
            .partition_point(|entry| (&entry.status, entry.kind) < (&Ok(Status::Usage), kind));
        let process = self.data.entries.get(first).filter(|entry| {
            entry.status == Ok(Status::Usage) && entry.kind == kind && entry.label.is_empty()
        });
        if let Some(peak) = process.and_then(|process| process.numbers.peak_bytes) {
            numbers.peak_bytes = numbers.peak_bytes.map(|held| held.min(peak));
            numbers.gap_bytes = numbers.gap_bytes.map(|held| held.min(peak));
        }
    }
}
