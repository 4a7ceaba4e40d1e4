//! What the journals of one run say: its covered sites, and what it left live at exit.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retry_coverage::Kind;
use retry_coverage::data::frame::{Frame, dependency};
use retry_coverage::data::injection::{ASKED, ENTERED, FIRED, INJECTABLE, Mark, TOO_LATE};
use retry_coverage::data::journal::{Counted, Journal, NodeId, Subject};
use retry_coverage::data::row::{Numbers, Row, Status, is_test_name};
use retry_coverage::data::stack_text::stack_text;
use retry_coverage::data::symbols::{Role, Symbol, Symbols, is_fallible_call};

use crate::analysis::identity::canonical;
use crate::analysis::site::{Member, Site};
use crate::analysis::{Analysis, Options};
use crate::console;
use crate::dataset::{Collector, Dataset};
use crate::gate::baseline::Accepted;
use crate::gate::matching::functions_that_ran;
use crate::recording::Recording;
use crate::settings::Settings;

/// Enough to reach a site, and short enough for an environment variable.
const MOST_MARKS: usize = 4000;

/// A covered site, and how to make it fail.
pub struct Target {
    pub site: Accepted,
    pub line: Option<u32>,
    pub count: u64,
    pub test: Option<String>,
    /// Empty for a pool that reports its blocks and never calls `check_alloc`, and for a scope with
    /// no request.
    pub routes: Vec<Vec<Mark>>,
}

/// Site → bytes live at exit.
pub type Leftovers = BTreeMap<(Kind, String), u64>;

pub struct Survey {
    pub journals: Vec<Journal>,
}

pub struct Named<'a> {
    journals: &'a [Journal],
    symbols: Symbols,
    options: &'a Options,
    settings: &'a Settings,
}

impl Survey {
    pub fn of(recording: &Recording) -> Result<Self> {
        Ok(Self { journals: recording.read_journals()? })
    }

    /// The processes in which a failure was injected.
    pub fn fired(&self) -> impl Iterator<Item = &Journal> {
        self.journals
            .iter()
            .filter(|journal| journal.notes.iter().any(|note| note.message == FIRED))
    }

    pub fn builds(&self) -> BTreeSet<Mark> {
        self.journals
            .iter()
            .filter_map(|journal| Some(Mark::new(&journal.modules.first()?.build_id, 0)))
            .collect()
    }

    pub fn named<'a>(&'a self, options: &'a Options, settings: &'a Settings) -> Named<'a> {
        let symbols = Symbols::of(&self.journals, &[], |_, _| ());
        Named { journals: &self.journals, symbols, options, settings }
    }
}

impl Named<'_> {
    /// Why the sites cannot be trusted, if a program has no names or lost data.
    pub fn problem(&self) -> Option<String> {
        self.journals.iter().find_map(|journal| {
            let flaw = journal.modules.first().and_then(|program| {
                Some(format!(
                    "{} {}",
                    program.path,
                    self.symbols.flaw(program).filter(|flaw| flaw.loses_names())?.advice()
                ))
            });
            let note =
                journal.notes.iter().find(|note| note.incomplete).map(|note| note.message.clone());
            flaw.or(note).or(journal.losses().next().map(str::to_owned))
        })
    }

    /// The chosen keys as uncovered rows, so that the report's own rules find their sites.
    /// `describe` gives a row's label and numbers.
    fn dataset(
        &self,
        describe: impl Fn(usize, usize, &Counted) -> Option<(String, Numbers)>,
    ) -> Result<Dataset> {
        let mut collector = Collector::default();
        for (process, journal) in self.journals.iter().enumerate() {
            let nodes = self.symbols.of_nodes(journal);
            for (key, counted) in journal.keys.iter().enumerate() {
                let Some((label, numbers)) = describe(process, key, counted) else { continue };
                let stack = match counted.key.subject {
                    Subject::Stack(leaf) => stack_text(journal, &nodes, leaf),
                    Subject::Scope(id) => {
                        let scope = &journal.scopes[id.0 as usize - 1];
                        Frame { function: &scope.step, file: Some("scope"), line: None }.to_text()
                    }
                    _ => continue,
                };
                let (kind, test) = (counted.key.kind, journal.name(counted.test));
                collector.add(&Row {
                    kind,
                    call_stack: stack.into(),
                    numbers,
                    label: &label,
                    test,
                    ..Row::event(Status::Uncovered, "")
                })?;
            }
        }
        Ok(collector.finish())
    }

    pub fn leftovers(&self) -> Result<Leftovers> {
        let data = self.dataset(|_, _, counted| {
            let left = counted.holdings.filter(|held| held.at_exit > 0)?.at_exit;
            Some((String::new(), Numbers { peak_bytes: Some(left), ..Numbers::default() }))
        })?;
        let analysis =
            console::without_warnings(|| Analysis::new(&data, self.options, self.settings))?;
        Ok(analysis
            .sites
            .iter()
            .map(|site| ((site.kind, site.id.clone()), site.numbers.peak_bytes.unwrap_or(0)))
            .collect())
    }

    /// Sorted by name, so that every shard agrees on the order.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let data = self.dataset(|process, key, counted| {
            let is_covered =
                matches!(self.journals[process].name(counted.key.label), INJECTABLE | TOO_LATE);
            is_covered.then(|| {
                (
                    format!("{process} {key}"),
                    Numbers { count: counted.requests.count, ..Numbers::default() },
                )
            })
        })?;
        let analysis = Analysis::new(&data, self.options, self.settings)?;
        let nodes: Vec<_> =
            self.journals.iter().map(|journal| self.symbols.of_nodes(journal)).collect();
        let mut targets: Vec<_> =
            analysis.sites.iter().map(|site| self.target(&analysis, site, &nodes)).collect();
        if !targets.is_empty() {
            targets.extend(self.idle_scopes(&analysis));
        }
        targets.sort_by(|a, b| {
            (&a.site.function, a.site.kind, &a.site.file).cmp(&(
                &b.site.function,
                b.site.kind,
                &b.site.file,
            ))
        });
        Ok(targets)
    }

    /// Functions that opened a scope, and have no request in one or below them. Nothing can be
    /// failed there: the optimiser may have removed the allocation.
    fn idle_scopes(&self, analysis: &Analysis<'_>) -> Vec<Target> {
        let (mut entered, mut busy) = (BTreeMap::new(), functions_that_ran(analysis));
        for journal in self.journals {
            for Counted { key, .. } in &journal.keys {
                let Subject::Scope(id) = key.subject else { continue };
                let scope = &journal.scopes[id.0 as usize - 1];
                match journal.name(key.label) {
                    ASKED => drop(busy.insert(canonical(&scope.step))),
                    ENTERED => drop(entered.insert(
                        canonical(&scope.step),
                        (self.symbols.source_path(journal, &scope.file), scope.line),
                    )),
                    _ => {}
                }
            }
        }
        entered
            .retain(|function, (file, _)| !busy.contains(function) && dependency(file).is_none());
        let target = |(function, (file, line))| {
            let site = Accepted {
                kind: Kind::Host,
                function,
                status: Status::Covered,
                file: Some(file),
                max_bytes: None,
                reason: None,
            };
            Target { site, line: Some(line), count: 0, test: None, routes: Vec::new() }
        };
        entered.into_iter().map(target).collect()
    }

    fn target(&self, analysis: &Analysis<'_>, site: &Site<'_>, nodes: &[Vec<&[Symbol]>]) -> Target {
        let frame = |member: &Member<'_>, depth: usize| member.entry.stack[depth].index();
        let route = |member: &Member<'_>| {
            let (process, key) = member.entry.label.split_once(' ')?;
            let process: usize = process.parse().ok()?;
            let journal = &self.journals[process];
            let key = journal.keys[key.parse::<usize>().ok()?].key;
            let Subject::Stack(leaf) = key.subject else { return None };
            (journal.name(key.label) == INJECTABLE).then_some(())?;
            route(
                journal,
                &nodes[process],
                leaf,
                &analysis.data.frames[frame(member, member.depth)],
            )
        };
        let mut ways: Vec<_> =
            site.members.iter().filter_map(|member| Some((member, route(member)?))).collect();
        let count = if ways.is_empty() {
            site.numbers.count
        } else {
            ways.iter().map(|(member, _)| member.entry.numbers.count).sum()
        };

        // One run has to stand for the function, so it takes a request that cannot fail safely.
        let is_infallible = |member: &Member<'_>| {
            let call = analysis.frames[frame(member, 0)];
            member.depth > 0
                && call.file.is_some_and(|file| file.starts_with("std-"))
                && !is_fallible_call(call.function)
        };
        if ways.iter().any(|(member, _)| is_infallible(member)) {
            ways.retain(|(member, _)| is_infallible(member));
        }
        ways.sort_by_key(|(member, route)| {
            (
                !is_test_name(&member.entry.test),
                std::cmp::Reverse(member.entry.numbers.count),
                &member.entry.test,
                route.clone(),
            )
        });
        let first = ways.first().map(|(member, _)| *member);
        let line =
            first.map_or(site.line(), |member| analysis.frames[frame(member, member.depth)].line);
        let test = first.map(|member| member.entry.test.clone()).filter(|test| is_test_name(test));
        let mut routes: Vec<Vec<Mark>> = Vec::new();
        for (_, route) in ways {
            if !routes.contains(&route) && routes.iter().map(Vec::len).sum::<usize>() < MOST_MARKS {
                routes.push(route);
            }
        }
        Target {
            site: Accepted { status: Status::Covered, ..site.into() },
            line,
            count,
            test,
            routes,
        }
    }
}

/// The return addresses from the allocator's door to the site's frame. Those further out change
/// with the thread and with which tests run.
fn route(journal: &Journal, nodes: &[&[Symbol]], leaf: NodeId, site: &str) -> Option<Vec<Mark>> {
    let stack: Vec<_> = journal.stack(leaf).collect();
    let end =
        stack.iter().position(|&(node, _)| nodes[node].iter().any(|symbol| symbol.text == site))?;
    let door = stack[..end].iter().rposition(|&(node, _)| {
        nodes[node].iter().any(|symbol| symbol.role == Role::RecorderEntry)
    });
    let marks = stack[door.map_or(end, |door| door + 1)..=end].iter().map(|(_, node)| {
        let module =
            node.module.checked_sub(1).and_then(|index| journal.modules.get(index as usize));
        Mark::new(module.map_or(&[], |module| &module.build_id), node.offset)
    });
    Some(marks.collect())
}
