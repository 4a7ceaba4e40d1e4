//! From stacks to ranked sites.

pub mod callers;
pub mod danger;
mod failure;
mod grouping;
pub mod growth;
pub mod health;
mod high_water;
pub mod identity;
mod measured;
mod named_scopes;
mod options;
mod ownership;
pub mod parts;
pub mod scope_audit;
pub mod site;
mod totals;

use crate::model::Class;
use anyhow::Result;
use foldhash::HashSet;
use retry_coverage::Kind;
use retry_coverage::format::KINDS;
use retry_coverage::format::frame::{Frame, UNKNOWN};
use retry_coverage::format::row::OnFailure;

use crate::model::{Run, Stack};
use crate::settings::{Settings, Sort};
use crate::verdicts::{Campaign, Proofs, damage};
use grouping::Grouping;
use health::Health;
pub use options::Options;
use ownership::Owner;
use site::{Member, Site};
use totals::AllTotals;
pub use totals::{Totals, Unmeasured};

pub struct Analysis<'a> {
    pub run: &'a Run,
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
    /// The product's among those, for their requests that are not known to fail safely either.
    pub unknown_in_scope: Vec<Site<'a>>,
    pub leaks: Vec<Site<'a>>,
    pub scopes: Vec<Site<'a>>,
    /// Uncovered stacks with no own frame.
    pub foreign: Vec<&'a Stack>,
    pub by_label: AllTotals<'a>,
    /// Verdicts from `inject`.
    pub campaign: Option<Campaign>,
    pub damaged: Vec<damage::Finding>,
}

impl<'a> Analysis<'a> {
    /// Also tells the user what is wrong with the data.
    pub fn new(run: &'a Run, options: &Options, settings: &Settings) -> Result<Self> {
        Self::with_verdicts(run, options, settings, Proofs::default())
    }

    pub fn with_verdicts(
        run: &'a Run,
        options: &Options,
        settings: &Settings,
        Proofs { campaign, damaged }: Proofs,
    ) -> Result<Self> {
        let measured = campaign.as_ref().map(measured::verdicts).unwrap_or_default();
        let frames = run.parsed_frames();
        let names = identity::of_frames(&frames, run);
        let (own, skip) = options.own_and_skip(settings);
        let has_source = !run.sources.is_empty();
        let (owners, owns_nothing) = ownership::judge(&frames, &names, own, skip, has_source)?;
        let names = identity::of_sites(&frames, run);
        let knows_holdings =
            |stack: &Stack| stack.numbers().most_bytes.or(stack.numbers().peak_bytes).is_some();
        let fallback =
            (!run.stacks().any(knows_holdings) && run.usages.is_empty()).then_some(Sort::Bytes);
        let sort = options.sort.or(settings.sort).or(fallback);
        let include_tests = options.include_tests || settings.include_tests;
        let grouping = Grouping {
            include_tests,
            run,
            frames: &frames,
            names: &names,
            owners: &owners,
            measured: &measured,
            sort: sort.unwrap_or_default(),
        };
        let (mut sites, foreign) = grouping.sites(Class::Uncovered, &run.uncovered, |_| true);
        let covered = |class, is_wanted: fn(OnFailure) -> bool| {
            grouping.sites(class, &run.in_scope, |it: &Member<'_>| is_wanted(it.on_failure)).0
        };
        let mut aborts = covered(Class::AbortsInScope, |it| it == OnFailure::Aborts);
        let in_scope = covered(Class::InScope, |it| it != OnFailure::Aborts);
        let mut unknown_in_scope = covered(Class::UnknownInScope, |it| it == OnFailure::Unknown);
        let is_apart = |site: &mut Site<'_>| site.in_test && !include_tests;
        let tests = sites.extract_if(.., is_apart).chain(aborts.extract_if(.., is_apart)).collect();
        unknown_in_scope.retain_mut(|site| !is_apart(site));
        let scopes = grouping.sites(Class::Covered, &run.covered, |_| true).0;
        let leaks = Grouping { sort: Sort::Bytes, ..grouping }
            .sites(Class::Leaked, &run.leaked, |_| true)
            .0;
        let mut health = Health::of(run);
        if owns_nothing && !foreign.is_empty() {
            health
                .problems
                .push("no frame matches `own`, so no stack has a site; correct the pattern".into());
        }
        let is_unknown =
            |stack: &&Stack| stack.frames.iter().all(|id| frames[id.index()].function == UNKNOWN);
        if foreign.iter().any(|stack| stack.kind == Kind::Device && is_unknown(stack)) {
            health.problems.push(
                "DEVICE stacks could not be unwound to any caller; build with unwind tables".into(),
            );
        }
        health.tell();
        let analysis = Self {
            run,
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
            unknown_in_scope,
            leaks,
            scopes,
            foreign,
            by_label: AllTotals::new(),
            campaign,
            damaged,
        };
        Ok(Self { by_label: totals::of(&analysis), ..analysis })
    }

    /// The sites of any stacks, such as those that a limit refused, largest by `sort` first. None is
    /// left out for having no own frame.
    pub fn sites_of(
        &self,
        stacks: impl IntoIterator<Item = &'a Stack>,
        sort: Sort,
    ) -> Vec<Site<'a>> {
        let Self { run, frames, names, owners, .. } = self;
        Grouping {
            run,
            frames,
            names,
            owners,
            measured: &Default::default(),
            sort,
            include_tests: true,
        }
        .sites(Class::Leaked, stacks, |_| true)
        .0
    }

    /// The product's sites of one status, then test code's.
    pub fn with_tests(&self, status: Class) -> impl Iterator<Item = &Site<'a>> + Clone {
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

    /// The kinds that a view shows. An engine without scopes has seldom heard of DEVICE memory.
    pub fn kinds(&self) -> Vec<Kind> {
        let has_news =
            |kind| !self.totals(kind).is_empty() || self.totals(kind).unmeasured.is_some();
        let is_shown = |&kind: &Kind| kind == Kind::Host || self.run.has_scopes() || has_news(kind);
        KINDS.into_iter().filter(is_shown).collect()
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
        self.run.residency.iter().filter_map(|it| it.most_bytes).max()
    }

    /// The most anonymous memory that any process had, and the share of it that HOST's peak is.
    pub fn explained(&self) -> Option<(u64, f64)> {
        let anonymous = self.run.residency.iter().filter_map(|it| it.anonymous_bytes).max()?;
        let usages =
            self.run.usages.iter().filter(|it| it.kind == Kind::Host && it.label.is_empty());
        let peak = usages.filter_map(|it| it.peak_bytes).max().unwrap_or(0);
        Some((anonymous, (peak as f64 / anonymous.max(1) as f64).min(1.0)))
    }

    pub fn totals(&self, kind: Kind) -> &Totals {
        &self.by_label[&(kind, "")]
    }
}
