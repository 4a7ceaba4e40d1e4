//! What a baseline says of one site, and of the run as a whole.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Class, Processes};
use retry_coverage::Kind;
use retry_coverage::format::row::OnFailure;
use retry_coverage::format::{KINDS, kind_named};
use serde::{Deserialize, Deserializer, de};

use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::settings::written;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    #[serde(default = "host", deserialize_with = "kind")]
    pub kind: Kind,
    pub function: String,
    #[serde(default = "uncovered", deserialize_with = "status")]
    pub status: Class,
    pub file: Option<String>,
    /// For each function that the site calls to allocate, the high-water mark of each line that does.
    /// `None` in an entry from format 1, whose lines and callers are then not judged.
    pub calls: Option<BTreeMap<String, Vec<u64>>>,
    /// Those of `calls` whose failure reaches the site, on every line.
    #[serde(default)]
    pub fallible: BTreeSet<String>,
    /// The bytes allocated through each function of the product that calls the site.
    #[serde(default)]
    pub callers: BTreeMap<String, u64>,
    #[serde(default, deserialize_with = "written::some")]
    pub most_bytes: Option<u64>,
    #[serde(default, deserialize_with = "written::some")]
    pub max_bytes: Option<u64>,
    pub reason: Option<String>,
}

impl Accepted {
    pub fn of<'a>(site: &Site<'a>, analysis: &Analysis<'a>) -> Self {
        let (mut calls, mut callers) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, u64>::new());
        let mut may_abort = BTreeSet::new();
        for call in analysis.calls(site) {
            may_abort.extend((call.on_failure > OnFailure::Throws).then(|| call.name.clone()));
            calls.entry(call.name).or_default().push(call.numbers.most_bytes.unwrap_or(0));
        }
        for caller in analysis.callers(site) {
            let total = caller.total().unwrap_or(0);
            callers
                .entry(caller.name)
                .and_modify(|sum| *sum = sum.saturating_add(total))
                .or_insert(total);
        }
        Self {
            kind: site.kind,
            function: site.function.clone(),
            status: site.status,
            file: site.file().map(str::to_owned),
            fallible: calls.keys().filter(|&name| !may_abort.contains(name)).cloned().collect(),
            calls: (site.status != Class::Leaked).then_some(calls),
            callers: if site.status == Class::Leaked { BTreeMap::new() } else { callers },
            // A mere bound would make the next true figure look like growth.
            most_bytes: site.numbers.most_bytes.filter(|_| !site.high_water_is_bound()),
            max_bytes: site.numbers.max_bytes,
            reason: None,
        }
    }
}

/// What ran. A later run that lacks some of it allows no verdict.
#[derive(Clone, Default)]
pub struct Suite {
    /// The kinds that the product allocated.
    pub kinds: BTreeSet<Kind>,
    pub programs: BTreeSet<String>,
    pub tests: usize,
    /// Whether it is known to have seen `malloc`, and the programs that do not link the library.
    pub is_preloaded: bool,
}

impl Suite {
    pub fn of(analysis: &Analysis<'_>) -> Self {
        let Processes { programs, tests, preloaded, .. } = &analysis.run.processes;
        let is_used = |&kind: &Kind| {
            let totals = analysis.totals(kind);
            totals.sites > 0 || totals.covered.count > 0
        };
        Self {
            kinds: KINDS.into_iter().filter(is_used).collect(),
            programs: programs.iter().map(|name| name.to_string()).collect(),
            tests: tests.len(),
            is_preloaded: *preloaded > 0,
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        Self {
            kinds: &self.kinds | &other.kinds,
            programs: &self.programs | &other.programs,
            tests: self.tests.max(other.tests),
            is_preloaded: self.is_preloaded || other.is_preloaded,
        }
    }
}

#[derive(Deserialize)]
pub struct KindName(#[serde(deserialize_with = "kind")] pub Kind);

fn kind<'de, D: Deserializer<'de>>(input: D) -> Result<Kind, D::Error> {
    let known = kind_named(&String::deserialize(input)?);
    known.ok_or_else(|| de::Error::custom("expected HOST or DEVICE"))
}

fn host() -> Kind {
    Kind::Host
}

fn uncovered() -> Class {
    Class::Uncovered
}

fn status<'de, D: Deserializer<'de>>(input: D) -> Result<Class, D::Error> {
    let name = String::deserialize(input)?.trim().to_lowercase().replace(' ', "_");
    let known =
        Class::ALL.into_iter().find(|&class| class != Class::InScope && class.name() == name);
    known.ok_or_else(|| {
        de::Error::custom(
            "expected uncovered, leaked, covered, aborts_in_scope or unknown_in_scope",
        )
    })
}
