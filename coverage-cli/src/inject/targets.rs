//! The lines that a clean run allocated at, and how to make each fail.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use retry_coverage::Kind;
use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::injection::{
    ASKED, CodeAddress, ENTERED, INJECTABLE, OUTSIDE, TOO_LATE, TOO_LATE_OUTSIDE,
};
use retry_coverage::format::journal::{Journal, Node, Requests, Subject};
use retry_coverage::format::row::Numbers;
use retry_coverage::format::test_name::is_test_name;
use retry_coverage::symbols::{self, NodeSymbols, Role, Symbol};

use super::survey::{Key, Named};
use crate::analysis::Analysis;
use crate::analysis::identity::canonical;
use crate::analysis::site::{Member, Site};
use crate::model::Stack;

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
        let (mut run, keys) = self.run(|key| {
            let Requests { count, max_bytes, .. } = key.counted.requests;
            matches!(key.label(), INJECTABLE | TOO_LATE | OUTSIDE | TOO_LATE_OUTSIDE)
                .then(|| Numbers { count, max_bytes: Some(max_bytes), ..Numbers::default() })
        })?;
        let key_of = |stack: &Stack| Some(keys[stack.key?.index()]);
        let mut named = self.options.named_scopes(self.settings)?;
        let found = named.find(&run);
        named.tell(true)?;
        let is_covered = |stack: &Stack| {
            key_of(stack).is_some_and(|key| matches!(key.label(), INJECTABLE | TOO_LATE))
                || !found.openers(&stack.frames).is_empty()
        };
        run.uncovered.retain(|stack| with_uncovered || is_covered(stack));
        let analysis = Analysis::new(&run, self.options, self.settings)?;
        let journals = self.resolved.journals.iter();
        let nodes = Vec::from_iter(journals.map(|journal| self.resolved.symbols.of_nodes(journal)));
        let target = |site: &Site<'_>| {
            let mut lines = BTreeMap::<_, Vec<_>>::new();
            for member in site
                .members
                .iter()
                .filter(|it| !(with_uncovered && analysis.is_apart(it.in_test())))
            {
                let frame = analysis.frames[member.frame().index()];
                let request = request(member, key_of(member.stack)?, &nodes, &found.is_scope)?;
                lines
                    .entry((frame.file, frame.line, is_covered(member.stack)))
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
            let mut idle = self.idle_scopes(&analysis)?;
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
    fn idle_scopes(&self, analysis: &Analysis<'_>) -> Result<Vec<Target>> {
        let (scopes, keys) = self.run(|key| {
            let is_mark = matches!(key.counted.key.subject, Subject::Scope(_));
            (is_mark && matches!(key.label(), ASKED | ENTERED)).then(Numbers::default)
        })?;
        let (frames, mut entered) = (scopes.parsed_frames(), BTreeMap::new());
        let mut active =
            BTreeSet::from_iter(analysis.functions_that_ran().iter().map(|name| canonical(name)));
        for (stack, key) in
            scopes.uncovered.iter().filter_map(|it| Some((it, keys[it.key?.index()])))
        {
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
            lines: vec![TargetLine {
                file: file.map(str::to_owned),
                line,
                is_covered: true,
                ..TargetLine::default()
            }],
        };
        Ok(entered.into_iter().map(target).collect())
    }
}

/// `nodes` are by process, and `is_scope` by `FrameId`.
fn request<'a>(
    member: &'a Member<'a>,
    key @ Key { process, journal, counted }: Key<'_>,
    nodes: &[Vec<NodeSymbols<'_>>],
    is_scope: &[bool],
) -> Option<Request<'a>> {
    let (leaf, nodes) = (counted.key.subject.stack()?, &nodes[process]);
    let (shown, stack) =
        (symbols::Stack::of(journal, nodes, leaf), Vec::from_iter(journal.stack(leaf)));
    // A function that only jumped on is known by its caller's return address.
    let place_of = |depth| {
        let holds = |symbols: &[Symbol]| {
            shown
                .frame(depth)
                .is_some_and(|it| symbols.as_ptr_range().contains(&std::ptr::from_ref(it)))
        };
        stack.iter().enumerate().find_map(|(at, &(node, _))| {
            holds(nodes[node].own)
                .then_some(at)
                .or(holds(nodes[node].jumped_from).then_some(at + 1))
        })
    };
    let scope = member
        .stack
        .frames
        .iter()
        .position(|id| is_scope[id.index()])
        .filter(|_| key.label() == OUTSIDE);
    let site = place_of(member.depth).filter(|_| matches!(key.label(), INJECTABLE | OUTSIDE));
    Some(Request {
        member,
        call_path: site.map(|site| call_path(journal, nodes, &stack[..=site])),
        scope: scope.and_then(place_of).map(|at| code_address(journal, stack[at].1)),
    })
}

/// Chooses what to fail among one line's stacks.
fn aim(mut requests: Vec<Request<'_>>) -> TargetLine {
    if requests.iter().any(|it| it.call_path.is_some()) {
        requests.retain(|it| it.call_path.is_some());
    }
    let mut all = Numbers::default();
    requests.iter().for_each(|it| all.add(it.member.stack.numbers()));

    // One run has to stand for the line, so it takes a request that cannot fail safely.
    let worst = requests.iter().map(|it| it.member.on_failure).max();
    requests.retain(|it| Some(it.member.on_failure) == worst);
    requests.sort_by_cached_key(|Request { member: Member { stack, .. }, call_path, .. }| {
        let size = Reverse((stack.numbers().max_bytes, stack.numbers().count));
        (!is_test_name(&stack.witness.test), size, &stack.witness.test, call_path.clone())
    });
    let test = requests
        .first()
        .map(|it| it.member.stack.witness.test.to_string())
        .filter(|it| is_test_name(it));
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
    nodes: &[NodeSymbols<'_>],
    to_site: &[(usize, Node)],
) -> Vec<CodeAddress> {
    let is_entry = |&(node, _): &(usize, Node)| {
        nodes[node].own.iter().any(|it| matches!(it.role, Role::RecorderEntry | Role::Preload))
    };
    let inside = &to_site[..to_site.len() - 1];
    let calls =
        &to_site[inside.iter().rposition(is_entry).map_or(inside.len(), |entry| entry + 1)..];
    calls.iter().map(|&(_, node)| code_address(journal, node)).collect()
}

fn code_address(journal: &Journal, node: Node) -> CodeAddress {
    let module = node.module.checked_sub(1).and_then(|index| journal.modules.get(index as usize));
    CodeAddress::new(module.map_or(&[], |module| &module.build_id), node.offset)
}
