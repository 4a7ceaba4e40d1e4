//! The lines that a clean run allocated at, and how to make each fail.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retry_coverage::Kind;
use retry_coverage::format::frame::dependency;
use retry_coverage::format::injection::{
    ASKED, CodeAddress, ENTERED, INJECTABLE, OUTSIDE, TOO_LATE, TOO_LATE_OUTSIDE,
};
use retry_coverage::format::journal::{Counted, Journal, Node, NodeId, Requests, Subject};
use retry_coverage::format::row::{Numbers, is_test_name};
use retry_coverage::symbols::{Role, Symbol};

use super::survey::Named;
use crate::analysis::Analysis;
use crate::analysis::identity::canonical;
use crate::analysis::site::{Member, Site};
use crate::input::dataset::Entry;

/// Enough to reach a line, and short enough for an environment variable.
const MOST_ADDRESSES: usize = 4000;

/// A site to be tried.
pub struct Target {
    pub kind: Kind,
    pub function: String,
    /// Largest first, and never empty. A line that runs both inside and outside scopes is here twice.
    pub lines: Vec<TargetLine>,
}

#[derive(Default)]
pub struct TargetLine {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub is_covered: bool,
    pub count: u64,
    pub max_bytes: u64,
    pub test: Option<String>,
    /// Empty for a pool that reports its blocks and never calls `check_alloc`, and for a scope with
    /// no request.
    pub call_paths: Vec<Vec<CodeAddress>>,
    /// The calls in functions that `--scope` names which the site was reached through.
    pub scopes: Vec<CodeAddress>,
}

impl Target {
    pub fn file(&self) -> Option<&str> {
        self.lines[0].file.as_deref()
    }
}

/// One stack of a site.
struct Request<'a> {
    member: &'a Member<'a>,
    call_path: Option<Vec<CodeAddress>>,
    /// The innermost call in a function that `--scope` names.
    scope: Option<CodeAddress>,
}

impl Named<'_> {
    /// Sorted by name, so that every shard agrees on the order.
    pub fn targets(&self, with_uncovered: bool) -> Result<Vec<Target>> {
        let mut data = self.dataset(|process, key, counted| {
            let label = self.journals[process].name(counted.key.label);
            let Requests { count, max_bytes, .. } = counted.requests;
            let numbers = Numbers { count, max_bytes: Some(max_bytes), ..Numbers::default() };
            matches!(label, INJECTABLE | TOO_LATE | OUTSIDE | TOO_LATE_OUTSIDE)
                .then(|| (format!("{process} {key}"), numbers))
        })?;
        let mut named = self.options.named_scopes(self.settings)?;
        let found = named.find(&data);
        named.tell(true)?;
        let is_covered = |entry: &Entry| {
            self.origin(entry).is_some_and(|(_, _, label)| matches!(label, INJECTABLE | TOO_LATE))
                || !found.openers(&entry.stack).is_empty()
        };
        data.entries.retain(|entry| with_uncovered || is_covered(entry));
        let analysis = Analysis::new(&data, self.options, self.settings)?;
        let nodes =
            Vec::from_iter(self.journals.iter().map(|journal| self.symbols.of_nodes(journal)));
        let frames = data.frames.iter().zip(&found.is_scope);
        let scope_frames =
            frames.filter_map(|(text, is_scope)| is_scope.then_some(&**text)).collect();
        let target = |site: &Site<'_>| {
            let mut lines = BTreeMap::<_, Vec<_>>::new();
            for member in
                site.members.iter().filter(|it| !(with_uncovered && analysis.is_apart(it.in_test)))
            {
                let frame = analysis.frames[member.frame().index()];
                let request = self.request(&analysis, member, &nodes, &scope_frames)?;
                lines
                    .entry((frame.file, frame.line, is_covered(member.entry)))
                    .or_default()
                    .push(request);
            }
            let scopes = BTreeSet::from_iter(lines.values().flatten().filter_map(|it| it.scope));
            let mut lines =
                Vec::from_iter(lines.into_iter().map(|((file, line, is_covered), requests)| {
                    TargetLine {
                        file: file.map(str::to_owned),
                        line,
                        is_covered,
                        scopes: scopes.iter().copied().take(MOST_ADDRESSES / 2).collect(),
                        ..aim(requests)
                    }
                }));
            lines.sort_by_key(|line| Reverse(line.max_bytes));
            (!lines.is_empty()).then(|| Target {
                kind: site.kind,
                function: site.function.clone(),
                lines,
            })
        };
        let mut targets =
            Vec::from_iter(analysis.sites.iter().chain(&analysis.tests).filter_map(target));
        if !targets.is_empty() {
            let mut idle = self.idle_scopes(&analysis);
            idle.retain(|it| {
                !with_uncovered || targets.iter().all(|known| known.function != it.function)
            });
            targets.extend(idle);
        }
        targets
            .sort_by(|a, b| (&a.function, a.kind, a.file()).cmp(&(&b.function, b.kind, b.file())));
        Ok(targets)
    }

    /// Functions that opened a scope, and have no request in one or below them. Nothing can be
    /// failed there: the optimiser may have removed the allocation.
    fn idle_scopes(&self, analysis: &Analysis<'_>) -> Vec<Target> {
        let mut entered = BTreeMap::new();
        let mut active =
            BTreeSet::from_iter(analysis.functions_that_ran().iter().map(|name| canonical(name)));
        for journal in self.journals {
            for Counted { key, .. } in &journal.keys {
                let Subject::Scope(id) = key.subject else { continue };
                let scope = &journal.scopes[id.0 as usize - 1];
                match journal.name(key.label) {
                    ASKED => drop(active.insert(canonical(&scope.step))),
                    ENTERED => drop(entered.insert(
                        canonical(&scope.step),
                        (self.symbols.source_path(journal, &scope.file), scope.line),
                    )),
                    _ => {}
                }
            }
        }
        entered
            .retain(|function, (file, _)| !active.contains(function) && dependency(file).is_none());
        let target = |(function, (file, line))| Target {
            kind: Kind::Host,
            function,
            lines: vec![TargetLine {
                file: Some(file),
                line: Some(line),
                is_covered: true,
                ..TargetLine::default()
            }],
        };
        entered.into_iter().map(target).collect()
    }

    /// For a row of [`Self::targets`]: its process, its stack and its label.
    fn origin(&self, entry: &Entry) -> Option<(usize, NodeId, &str)> {
        let (process, key) = entry.label.split_once(' ')?;
        let process: usize = process.parse().ok()?;
        let key = self.journals[process].keys[key.parse::<usize>().ok()?].key;
        Some((process, key.subject.stack()?, self.journals[process].name(key.label)))
    }

    fn request<'a>(
        &self,
        analysis: &Analysis<'_>,
        member: &'a Member<'a>,
        nodes: &[Vec<&[Symbol]>],
        scope_frames: &BTreeSet<&str>,
    ) -> Option<Request<'a>> {
        let (process, leaf, label) = self.origin(member.entry)?;
        let (journal, nodes) = (&self.journals[process], &nodes[process]);
        let site = &analysis.data.frames[member.frame().index()];
        let is_scope = |symbol: &Symbol| scope_frames.contains(symbol.text.as_str());
        let scope = journal
            .stack(leaf)
            .find(|&(node, _)| label == OUTSIDE && nodes[node].iter().any(is_scope));
        Some(Request {
            member,
            call_path: call_path(journal, nodes, leaf, site)
                .filter(|_| matches!(label, INJECTABLE | OUTSIDE)),
            scope: scope.map(|(_, node)| code_address(journal, node)),
        })
    }
}

/// Chooses what to fail among one line's stacks.
fn aim(mut requests: Vec<Request<'_>>) -> TargetLine {
    if requests.iter().any(|it| it.call_path.is_some()) {
        requests.retain(|it| it.call_path.is_some());
    }
    let mut all = Numbers::default();
    requests.iter().for_each(|it| all.add(it.member.entry.numbers()));

    // One run has to stand for the line, so it takes a request that cannot fail safely.
    let worst = requests.iter().map(|it| it.member.on_failure).max();
    requests.retain(|it| Some(it.member.on_failure) == worst);
    requests.sort_by_cached_key(|Request { member: Member { entry, .. }, call_path, .. }| {
        let size = Reverse((entry.numbers().max_bytes, entry.numbers().count));
        (!is_test_name(&entry.test), size, &entry.test, call_path.clone())
    });
    let test =
        requests.first().map(|it| it.member.entry.test.to_string()).filter(|it| is_test_name(it));
    let mut call_paths: Vec<Vec<CodeAddress>> = Vec::new();
    for call_path in requests.into_iter().filter_map(|it| it.call_path) {
        if !call_paths.contains(&call_path)
            && call_paths.iter().map(Vec::len).sum::<usize>() < MOST_ADDRESSES
        {
            call_paths.push(call_path);
        }
    }
    TargetLine {
        count: all.count,
        max_bytes: all.max_bytes.unwrap_or(0),
        test,
        call_paths,
        ..TargetLine::default()
    }
}

/// The return addresses from the recorder's entry point to the site's frame. Those further out change
/// with the thread and with which tests run.
fn call_path(
    journal: &Journal,
    nodes: &[&[Symbol]],
    leaf: NodeId,
    site: &str,
) -> Option<Vec<CodeAddress>> {
    let stack: Vec<_> = journal.stack(leaf).collect();
    let end =
        stack.iter().position(|&(node, _)| nodes[node].iter().any(|symbol| symbol.text == site))?;
    let entry = stack[..end].iter().rposition(|&(node, _)| {
        nodes[node].iter().any(|symbol| symbol.role == Role::RecorderEntry)
    });
    let calls = &stack[entry.map_or(end, |entry| entry + 1)..=end];
    Some(calls.iter().map(|&(_, node)| code_address(journal, node)).collect())
}

fn code_address(journal: &Journal, node: Node) -> CodeAddress {
    let module = node.module.checked_sub(1).and_then(|index| journal.modules.get(index as usize));
    CodeAddress::new(module.map_or(&[], |module| &module.build_id), node.offset)
}
