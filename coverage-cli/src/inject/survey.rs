//! The requests that the first control run made, by site and line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::HashMap;
use foldhash::fast::FixedState;
use retry_coverage::Kind;
use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::injection::{
    ASKED, ENTERED, INJECTABLE, OUTSIDE, REPORTED, TOO_LATE, TOO_LATE_OUTSIDE,
};
use retry_coverage::format::journal::{Counted, Journal, Requests, Subject};
use retry_coverage::format::row::{Numbers, OnFailure, Row, Status};
use retry_coverage::format::test_name::is_test_name;
use retry_coverage::symbols::{self, NodeSymbols, Role, Symbol};

use super::call_paths::{self, Addresses, Paths};
use crate::analysis::identity::canonical;
use crate::analysis::site::{Member, Site};
use crate::analysis::{Analysis, Options};
use crate::judge::Resolved;
use crate::model::{FrameId, Run};
use crate::settings::Settings;
use crate::{console, site_name};

pub struct Survey {
    /// Sorted by name, so that every shard agrees on the order.
    pub targets: Vec<Target>,
    /// By `FrameId`.
    frames: Vec<Box<str>>,
    pub own_stacks: OwnStacks,
}

/// The stacks that can be said to leak, each with the place of its site.
pub struct OwnStacks(HashMap<u64, usize>);

impl OwnStacks {
    fn hash<'a>(frames: impl Iterator<Item = &'a str>) -> u64 {
        frames.fold(0, |hash, frame| FixedState::default().hash_one((hash, frame)))
    }

    pub fn site_in(&self, frames: &[String]) -> Option<usize> {
        self.0.get(&Self::hash(frames.iter().map(String::as_str))).copied()
    }
}

/// A site to be tried.
pub struct Target {
    pub kind: Kind,
    pub function: String,
    /// Largest first, and never empty. A line that runs both inside and outside scopes is here twice.
    pub lines: Vec<Line>,
}

#[derive(Default)]
pub struct Line {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub is_covered: bool,
    pub count: u64,
    pub max_bytes: u64,
    /// In the order of their first requests. Empty for a pool that reports its blocks and never
    /// calls `check_alloc`, and for a scope with no request.
    pub stacks: Vec<Stack>,
}

/// The requests of one stack.
pub struct Stack {
    /// Innermost first.
    pub frames: Box<[FrameId]>,
    /// The place of the site among them.
    pub depth: usize,
    pub paths: Paths,
    pub is_in_scope: bool,
    /// The most that one process made.
    pub count: u64,
    pub test: Option<String>,
    pub on_failure: OnFailure,
}

impl Target {
    pub fn file(&self) -> Option<&str> {
        self.lines[0].file.as_deref()
    }

    /// As [`Tried::id`](crate::verdicts::Tried::id) gives it.
    pub fn id(&self) -> (&str, String) {
        (self.kind.as_str(), site_name::id(&self.function, self.file()))
    }
}

/// One key of one process.
#[derive(Clone, Copy)]
struct Key<'a> {
    process: usize,
    journal: &'a Journal,
    counted: &'a Counted,
}

impl Key<'_> {
    fn label(&self) -> &str {
        self.journal.name(self.counted.key.label)
    }
}

/// A stack of a site.
struct Found<'a> {
    site: &'a Site<'a>,
    member: &'a Member<'a>,
    key: Key<'a>,
    is_covered: bool,
    /// `None` if it cannot be made to fail.
    addresses: Option<Addresses>,
}

impl Survey {
    pub fn of(
        resolved: &Resolved,
        with_uncovered: bool,
        options: &Options,
        settings: &Settings,
    ) -> Result<Self> {
        let nodes =
            Vec::from_iter(resolved.journals.iter().map(|it| resolved.symbols.of_nodes(it)));
        let (run, keys) = labelled(
            resolved,
            &nodes,
            &[INJECTABLE, TOO_LATE, OUTSIDE, TOO_LATE_OUTSIDE, REPORTED],
        )?;
        let mut named = options.named_scopes(settings)?;
        let scopes = named.find(&run);
        named.tell(true)?;
        let analysis = Analysis::new(&run, options, settings)?;
        let sites = analysis.sites.iter().chain(&analysis.tests);
        let members = sites.flat_map(|site| site.members.iter().map(move |member| (site, member)));
        let mut found = Vec::from_iter(members.filter_map(|(site, member)| {
            let (key, frames) = (keys[member.stack.key?.index()], &member.stack.frames);
            let is_in_scope = matches!(key.label(), INJECTABLE | TOO_LATE);
            let scope = frames.iter().position(|id| scopes.is_scope[id.index()]);
            let scope = scope.filter(|_| !is_in_scope && !scopes.openers(frames).is_empty());
            let addresses = addresses(key, &nodes[key.process], member.depth, scope);
            Some(Found { site, member, key, is_covered: is_in_scope || scope.is_some(), addresses })
        }));
        found.sort_by_key(|it| it.member.stack.key);

        let is_product = |it: &Found<'_>| !analysis.is_apart(it.member.in_test());
        let takes_tests = !with_uncovered || !found.iter().any(is_product);
        if with_uncovered && takes_tests && !found.is_empty() {
            console::note("only test code allocated, so its lines are tried");
        }
        let counts = |it: &Found<'_>| takes_tests || is_product(it);
        let is_wanted = |it: &Found<'_>| {
            counts(it) && (with_uncovered || it.is_covered) && it.key.label() != REPORTED
        };
        let own = found.iter().filter(|it| counts(it)).map(|Found { member, .. }| {
            (
                OwnStacks::hash(member.stack.frames.iter().map(|&id| run.frame_text(id))),
                member.depth,
            )
        });
        let own_stacks = OwnStacks(own.collect());
        let mut targets = targets(&found, is_wanted, &analysis.frames);
        if !targets.is_empty() {
            let covered =
                found.iter().filter(|it| it.is_covered).flat_map(|it| &it.member.stack.frames);
            let active = BTreeSet::from_iter(covered)
                .into_iter()
                .map(|id| canonical(analysis.frames[id.index()].function));
            let active = active.chain(targets.iter().map(|it| it.function.clone())).collect();
            targets.extend(idle_scopes(resolved, &nodes, active)?);
        }
        targets
            .sort_by(|a, b| (&a.function, a.kind, a.file()).cmp(&(&b.function, b.kind, b.file())));
        Ok(Self { targets, frames: run.frames.clone(), own_stacks })
    }

    /// From the site outward.
    pub fn frames_of(&self, stack: &Stack) -> Vec<String> {
        stack.frames[stack.depth..].iter().map(|id| self.frames[id.index()].to_string()).collect()
    }
}

/// A run of the keys that have one of these labels, all as uncovered stacks, so that the report's
/// own rules find their sites. Each stack's `key` is a place in the list.
fn labelled<'a>(
    resolved: &'a Resolved,
    nodes: &[Vec<NodeSymbols<'a>>],
    labels: &[&str],
) -> Result<(Run, Vec<Key<'a>>)> {
    let keys = resolved.journals.iter().enumerate().flat_map(|(process, journal)| {
        journal.keys.iter().map(move |counted| Key { process, journal, counted })
    });
    let keys = Vec::from_iter(keys.filter(|key| labels.contains(&key.label())));
    let scopes = Vec::from_iter(keys.iter().map(|key| match key.counted.key.subject {
        Subject::Scope(id) => Some(resolved.symbols.scope(key.journal, id)),
        _ => None,
    }));
    let run = resolved.run_of(keys.iter().zip(&scopes).map(
        |(&Key { process, journal, counted }, scope)| {
            let stack = match counted.key.subject {
                Subject::Stack(leaf) => symbols::Stack::of(journal, &nodes[process], leaf),
                _ => symbols::Stack::of_frames(scope),
            };
            let Requests { count, max_bytes, .. } = counted.requests;
            let numbers = Numbers { count, max_bytes: Some(max_bytes), ..Numbers::default() };
            let (kind, test) = (counted.key.kind, journal.name(counted.test));
            (journal, stack, Row { kind, test, numbers, ..Row::event(Status::Uncovered, "") })
        },
    ))?;
    Ok((run, keys))
}

/// `site` and `scope` are places among the frames that the stack shows.
fn addresses(
    key: Key<'_>,
    nodes: &[NodeSymbols<'_>],
    site: usize,
    scope: Option<usize>,
) -> Option<Addresses> {
    let leaf =
        key.counted.key.subject.stack().filter(|_| matches!(key.label(), INJECTABLE | OUTSIDE))?;
    let shown = symbols::Stack::of(key.journal, nodes, leaf);
    let stack = Vec::from_iter(key.journal.stack(leaf));
    // A function that only jumped on is known by its caller's return address.
    let place_of = |depth| {
        let frame = std::ptr::from_ref(shown.frame(depth)?);
        let holds = |symbols: &[Symbol]| symbols.as_ptr_range().contains(&frame);
        stack.iter().enumerate().find_map(|(at, &(node, _))| {
            holds(nodes[node].own)
                .then_some(at)
                .or(holds(nodes[node].jumped_from).then_some(at + 1))
        })
    };
    let has = |at: usize, roles: &[Role]| {
        nodes[stack[at].0].own.iter().any(|it| roles.contains(&it.role))
    };
    let site = place_of(site)?;
    let start = (0..site)
        .rfind(|&at| has(at, &[Role::RecorderEntry, Role::Preload]))
        .map_or(site, |at| at + 1);
    let least = scope.and_then(place_of).map_or(site, |scope| scope.max(site));
    let harness =
        (least..stack.len()).rfind(|&at| has(at, &[Role::Harness])).unwrap_or(stack.len());
    let last = (least..harness).rfind(|&at| has(at, &[Role::Program])).unwrap_or(least);
    let is_in_scope = key.label() == INJECTABLE;
    Some(Addresses {
        all: stack[start..=last].iter().map(|&(_, node)| key.journal.code_address(node)).collect(),
        least: least + 1 - start,
        is_in_scope,
        is_covered: is_in_scope || scope.is_some(),
    })
}

fn targets(
    found: &[Found<'_>],
    is_wanted: impl Fn(&Found<'_>) -> bool,
    frames: &[Frame<'_>],
) -> Vec<Target> {
    let mut paths = call_paths::of(found.iter().filter_map(|it| it.addresses.as_ref())).into_iter();
    let mut sites = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for it in found {
        let paths = it.addresses.as_ref().and_then(|_| paths.next());
        if is_wanted(it) {
            let Frame { file, line, .. } = frames[it.member.frame.index()];
            let lines = sites.entry((it.site.kind, &it.site.id, &it.site.function)).or_default();
            lines.entry((file, line, it.is_covered)).or_default().push((it, paths));
        }
    }
    let target =
        |((kind, _, function), lines): ((_, _, &String), BTreeMap<(Option<&str>, _, _), _>)| {
            let mut lines =
                Vec::from_iter(lines.into_iter().map(|((file, line, is_covered), found)| Line {
                    file: file.map(str::to_owned),
                    line,
                    is_covered,
                    ..line_of(found)
                }));
            lines.sort_by_key(|line| Reverse(line.max_bytes));
            Target { kind, function: function.clone(), lines }
        };
    sites.into_iter().map(target).collect()
}

fn line_of(mut found: Vec<(&Found<'_>, Option<Paths>)>) -> Line {
    if found.iter().any(|(_, paths)| paths.is_some()) {
        found.retain(|(_, paths)| paths.is_some());
    }
    let (mut line, mut places, mut counts) =
        (Line::default(), HashMap::default(), HashMap::default());
    for (Found { member, key, .. }, paths) in found {
        let requests = key.counted.requests;
        (line.count, line.max_bytes) =
            (line.count + requests.count, line.max_bytes.max(requests.max_bytes));
        let Some(paths) = paths else { continue };
        // Several processes, or several threads of one, can have the same stack.
        let place = *places.entry(paths.whole).or_insert_with(|| {
            line.stacks.push(Stack {
                frames: member.stack.frames.clone(),
                depth: member.depth,
                paths,
                is_in_scope: key.label() == INJECTABLE,
                count: 0,
                test: Some(member.stack.witness.test.to_string()).filter(|it| is_test_name(it)),
                on_failure: member.on_failure,
            });
            line.stacks.len() - 1
        });
        let count: &mut u64 = counts.entry((place, key.process)).or_default();
        *count += requests.count;
        line.stacks[place].count = line.stacks[place].count.max(*count);
    }
    line
}

/// Functions that opened a scope, and have no request in one or below them. Nothing can be
/// failed there: the optimiser may have removed the allocation.
fn idle_scopes<'a>(
    resolved: &'a Resolved,
    nodes: &[Vec<NodeSymbols<'a>>],
    mut active: BTreeSet<String>,
) -> Result<Vec<Target>> {
    let (scopes, keys) = labelled(resolved, nodes, &[ASKED, ENTERED])?;
    let (frames, mut entered) = (scopes.parsed_frames(), BTreeMap::new());
    for (stack, key) in scopes.uncovered.iter().filter_map(|it| Some((it, keys[it.key?.index()]))) {
        let frame = frames[stack.frames[0].index()];
        match key.label() {
            ASKED => drop(active.insert(canonical(frame.function))),
            _ => drop(entered.insert(canonical(frame.function), frame)),
        }
    }
    entered.retain(|function, at| {
        !active.contains(function) && at.file.and_then(dependency).is_none()
    });
    let target = |(function, Frame { file, line, .. })| Target {
        kind: Kind::Host,
        function,
        lines: vec![Line {
            file: file.map(str::to_owned),
            line,
            is_covered: true,
            ..Line::default()
        }],
    };
    Ok(entered.into_iter().map(target).collect())
}
