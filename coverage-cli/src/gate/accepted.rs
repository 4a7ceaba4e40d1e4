//! What a baseline says of one site, and of the run as a whole.

use std::collections::{BTreeMap, BTreeSet};

use retry_coverage::Kind;
use retry_coverage::format::row::OnFailure;
use retry_coverage::format::{KINDS, kind_named};
use serde::{Deserialize, Deserializer, de};

use super::source::Source;
use crate::analysis::Analysis;
use crate::analysis::parts::Part;
use crate::analysis::site::Site;
use crate::model::{Class, Processes};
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
    /// An entry without any, as in format 1, accepts every line and every caller.
    #[serde(default)]
    pub lines: Vec<Line>,
    /// The bytes allocated through each function of the product that calls the site.
    #[serde(default)]
    pub callers: BTreeMap<String, u64>,
    #[serde(default, deserialize_with = "written::some")]
    pub most_bytes: Option<u64>,
    #[serde(default, deserialize_with = "written::some")]
    pub max_bytes: Option<u64>,
    pub reason: Option<String>,
    /// Format 2 has these two in place of `lines`: the high-water marks of each call's lines, and
    /// the calls that return or throw.
    #[serde(default)]
    calls: BTreeMap<String, Vec<u64>>,
    #[serde(default)]
    fallible: BTreeSet<String>,
}

/// One line's calls of one function that allocates. A figure of `None` is unknown.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub call: String,
    /// From [`Text::mark`](super::source::Text::mark).
    pub text: Option<String>,
    pub count: Option<u64>,
    pub bytes: Option<u64>,
    pub largest: Option<u64>,
    /// Whether a failure returns or throws.
    #[serde(default)]
    pub fallible: bool,
}

impl Line {
    pub fn of(part: &Part<'_>, source: Option<&Source>) -> Self {
        let text = || Some(source?.text(&source?.path(part.file?)?)?.mark(part.line?));
        Self {
            call: part.name.clone(),
            text: text(),
            count: Some(part.numbers.count),
            bytes: part.total(),
            largest: part.numbers.max_bytes,
            fallible: part.on_failure <= OnFailure::Throws,
        }
    }
}

impl Accepted {
    pub fn of<'a>(site: &Site<'a>, analysis: &Analysis<'a>, source: Option<&Source>) -> Self {
        let is_gated = !matches!(site.status, Class::InScope | Class::Leaked);
        let mut callers = BTreeMap::<_, u64>::new();
        for caller in analysis.callers(site, |_| is_gated) {
            let total = caller.total().unwrap_or(0);
            callers
                .entry(caller.name)
                .and_modify(|it| *it = it.saturating_add(total))
                .or_insert(total);
        }
        Self {
            kind: site.kind,
            function: site.function.clone(),
            status: site.status,
            file: site.file().map(str::to_owned),
            lines: analysis.calls(site, |_| true).iter().map(|it| Line::of(it, source)).collect(),
            callers,
            // A mere bound would make the next true figure look like growth.
            most_bytes: site.numbers.most_bytes.filter(|_| is_gated && !site.high_water_is_bound()),
            max_bytes: site.numbers.max_bytes.filter(|_| site.status != Class::InScope),
            reason: None,
            calls: BTreeMap::new(),
            fallible: BTreeSet::new(),
        }
    }

    /// Turns what format 2 says of its lines into `lines`.
    pub fn migrate(&mut self) {
        for (call, marks) in std::mem::take(&mut self.calls) {
            let fallible = self.fallible.contains(&call);
            let line = |most| Line {
                call: call.clone(),
                largest: Some(most),
                fallible,
                ..Line::default()
            };
            self.lines.extend(marks.into_iter().map(line));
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
    let known = Class::ALL.into_iter().find(|class| class.name() == name);
    known.ok_or_else(|| {
        de::Error::custom(
            "expected uncovered, leaked, covered, in_scope, aborts_in_scope or unknown_in_scope",
        )
    })
}
