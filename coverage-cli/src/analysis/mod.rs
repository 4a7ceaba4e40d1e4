//! From rows to ranked sites.

mod grouping;
pub mod growth;
pub mod health;
pub mod identity;
mod most;
mod named_scopes;
mod options;
mod ownership;
pub mod parts;
pub mod scope_audit;
pub mod site;
mod totals;

use std::cmp::Reverse;

use anyhow::Result;
use foldhash::HashSet;
use retry_coverage::Kind;
use retry_coverage::format::frame::{Frame, UNKNOWN};
use retry_coverage::format::row::{OnFailure, Status};

use crate::input::dataset::{Dataset, Entry};
use crate::input::verdicts::Campaign;
use crate::settings::{Settings, Sort};
use crate::site_name::Language;
use grouping::Grouping;
use health::Health;
pub use options::Options;
use ownership::Owner;
use site::Site;
use totals::AllTotals;
pub use totals::{Totals, Unmeasured};

pub struct Analysis<'a> {
    pub data: &'a Dataset,
    /// By `FrameId`.
    pub frames: Vec<Frame<'a>>,
    /// By `FrameId`: the name by which a frame is grouped, and whose code it is.
    names: Vec<String>,
    owners: Vec<Owner>,
    pub health: Health,
    /// `None` unless the user chose, or the data does not say what anything held.
    pub sort: Option<Sort>,
    /// Whether test code counts as the product's.
    pub include_tests: bool,
    /// The product's uncovered sites, worst first.
    pub sites: Vec<Site<'a>>,
    /// The product's sites that abort inside a scope, worst first.
    pub aborts: Vec<Site<'a>>,
    /// Test code's sites of both those sorts, in that order.
    pub tests: Vec<Site<'a>>,
    /// The sites of all other covered requests.
    pub in_scope: Vec<Site<'a>>,
    pub leaks: Vec<Site<'a>>,
    pub scopes: Vec<Site<'a>>,
    /// Uncovered rows with no own frame.
    pub foreign: Vec<&'a Entry>,
    pub by_label: AllTotals<'a>,
    /// Verdicts from `inject`.
    pub campaign: Option<Campaign>,
}

impl<'a> Analysis<'a> {
    /// Also tells the user what is wrong with the data.
    pub fn new(data: &'a Dataset, options: &Options, settings: &Settings) -> Result<Self> {
        let frames: Vec<_> = data.frames.iter().map(|text| Frame::parse(text)).collect();
        let names = identity::of_frames(&frames, data);
        let (own, skip) = options.own_and_skip(settings);
        let has_source = data.with_status(Status::Source).next().is_some();
        let (owners, owns_nothing) = ownership::judge(&frames, &names, own, skip, has_source)?;
        let names = identity::of_sites(&frames, data);
        let knows_holdings =
            |entry: &Entry| entry.numbers().most_bytes.or(entry.numbers().peak_bytes).is_some();
        let fallback = (!data.entries.iter().any(knows_holdings)).then_some(Sort::Bytes);
        let sort = options.sort.or(settings.sort).or(fallback);
        let include_tests = options.include_tests || settings.include_tests;
        let grouping = Grouping {
            include_tests,
            data,
            frames: &frames,
            names: &names,
            owners: &owners,
            sort: sort.unwrap_or_default(),
        };
        let (mut sites, foreign) = grouping.sites(Status::Uncovered);
        let mut aborts = grouping.sites(Status::AbortsInScope).0;
        let is_apart = |site: &mut Site<'_>| site.in_test && !include_tests;
        let tests = sites.extract_if(.., is_apart).chain(aborts.extract_if(.., is_apart)).collect();
        let in_scope = grouping.sites(Status::InScope).0;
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
        let analysis = Self {
            data,
            frames,
            names,
            owners,
            health,
            sort,
            include_tests,
            sites,
            aborts,
            tests,
            in_scope,
            leaks,
            scopes,
            foreign,
            by_label: AllTotals::new(),
            campaign: None,
        };
        Ok(Self { by_label: totals::of(&analysis), ..analysis })
    }

    /// The sites of those rows of a status that `is_wanted` picks, largest by `sort` first.
    pub fn sites_among(
        &self,
        status: Status,
        sort: Sort,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> Vec<Site<'a>> {
        let Self { data, frames, names, owners, .. } = self;
        Grouping { data, frames, names, owners, sort, include_tests: true }
            .sites_among(status, is_wanted)
            .0
    }

    /// The product's sites of one status, then test code's.
    pub fn with_tests(&self, status: Status) -> impl Iterator<Item = &Site<'a>> + Clone {
        self.sites
            .iter()
            .chain(&self.aborts)
            .chain(&self.tests)
            .filter(move |site| site.status == status)
    }

    /// Every site that a report lists, the product's first.
    pub fn listed(&self) -> impl Iterator<Item = &Site<'a>> + Clone {
        let (leaks, of_tests) =
            self.leaks.split_at(self.leaks.partition_point(|leak| !self.is_apart(leak.in_test)));
        self.sites.iter().chain(&self.aborts).chain(leaks).chain(&self.tests).chain(of_tests)
    }

    /// Whether something is left out of the shares for being test code.
    pub fn is_apart(&self, in_test: bool) -> bool {
        in_test && !self.include_tests
    }

    /// The product's sites that are most likely to kill a job: the largest of those that are not
    /// known to fail safely.
    pub fn most_dangerous(&self, count: usize) -> Vec<&Site<'a>> {
        let mut sites = Vec::from_iter(self.sites.iter().chain(&self.aborts));
        sites.retain(|site| {
            // Null from `malloc` is safe only if someone checks for it.
            (site.on_failure != OnFailure::Returns || Language::of(site.file()) == Language::C)
                && site.numbers.max_bytes.is_some()
        });
        sites.sort_by_key(|site| Reverse(Sort::Most.rank(&site.numbers)));
        sites.truncate(count);
        sites
    }

    /// The functions that are known to have run: those in a stack, and those that opened a scope.
    pub fn functions_that_ran(&self) -> HashSet<String> {
        self.names.iter().cloned().collect()
    }

    /// Whether there are stacks, and no frame of any is the user's.
    pub fn is_all_foreign(&self) -> bool {
        !self.foreign.is_empty()
            && self.owners.iter().all(|it| matches!(it, Owner::Other | Owner::System))
    }

    /// The most memory that any process had resident.
    pub fn resident_bytes(&self) -> Option<u64> {
        self.data.with_status(Status::Resident).filter_map(|entry| entry.numbers().most_bytes).max()
    }

    pub fn totals(&self, kind: Kind) -> &Totals {
        &self.by_label[&(kind, "")]
    }
}
