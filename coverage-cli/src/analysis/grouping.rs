//! Grouping stacks into ranked sites.

use std::cmp::Reverse;

use foldhash::HashMap;
use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::row::Numbers;
use retry_coverage::format::text::EMPTY;

use super::ownership::{self, Owner};
use super::site::{Member, Site};
use super::{failure, high_water, measured};
use crate::model::{Blame, Class, FrameId, Run, Stack};
use crate::settings::Sort;
use crate::verdicts::Verdict;
use crate::{site_name, threads};

/// Ends the name of a test's site for what an iterator allocated that the test did not build.
const ITERATOR: &str = "::{iterator}";

pub struct Grouping<'a, 'b> {
    pub run: &'a Run,
    pub frames: &'b [Frame<'a>],
    pub names: &'b [String],
    pub owners: &'b [Owner],
    pub measured: &'b HashMap<measured::Place<'b>, Verdict>,
    pub sort: Sort,
    pub include_tests: bool,
}

impl<'a> Grouping<'a, '_> {
    /// The ranked sites of those stacks that `is_wanted` picks, and the stacks that have no site.
    pub fn sites(
        &self,
        class: Class,
        stacks: impl IntoIterator<Item = &'a Stack>,
        is_wanted: impl Fn(&Member<'_>) -> bool,
    ) -> (Vec<Site<'a>>, Vec<&'a Stack>) {
        let (mut groups, mut foreign) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        // The product may lack the debug info that its tests have, and must not pass for them.
        let has_path =
            Vec::from_iter(self.frames.iter().zip(&self.run.is_test).map(|(frame, is_test)| {
                frame.file.is_some_and(|it| !ownership::is_external(it)) && !is_test
            }));
        for stack in stacks {
            match self.member(class, stack, &has_path) {
                Some(member) if is_wanted(&member) => {
                    groups.entry((stack.kind, self.identity(&member))).or_default().push(member);
                }
                Some(_) => {}
                None => foreign.push(stack),
            }
        }
        let mut sites = threads::map(groups, |((kind, (function, file, ending)), members)| {
            let function = format!("{function}{ending}");
            let id = site_name::id(&function, file);
            let mut site = Site::new(class, function, id, members, self.frames, self.sort);
            let lines = site.lines.iter_mut().map(|line| &mut line.numbers);
            lines.chain([&mut site.numbers]).for_each(|it| self.cap_holdings(kind, it));
            site
        });
        high_water::raise(&mut sites, self.run, self.frames);
        sites.sort_by_cached_key(|site| {
            let is_apart = site.in_test && !self.include_tests;
            let leads = site.is_proven_fatal() && self.sort == Sort::Most;
            (is_apart, Reverse((leads, self.sort.rank(&site.numbers))), site.kind, site.id.clone())
        });
        (sites, foreign)
    }

    /// `None` for a stack that is at no site.
    fn member(&self, class: Class, stack: &'a Stack, has_path: &[bool]) -> Option<Member<'a>> {
        let owner = |id: &FrameId| self.owners[id.index()];
        let is_test = |id: &FrameId| self.run.is_test[id.index()];
        let past_system = stack.frames.iter().position(|id| owner(id) != Owner::System);
        // A scope counts wherever it is opened, and no leak or abort in one may go unlisted.
        let anywhere = match class {
            _ if stack.frames.is_empty() => None,
            Class::Uncovered => None,
            Class::Covered | Class::Leaked => Some(0),
            Class::InScope | Class::AbortsInScope | Class::UnknownInScope => {
                past_system.or(Some(0))
            }
        };
        let own =
            ownership::site_in(stack.frames.iter().map(|id| (owner(id), has_path[id.index()])))
                .or(anywhere)?;
        // What a test's callback allocates is the test's, even where `--own` leaves tests out.
        let callback =
            stack.frames[..own].iter().position(|id| is_test(id) && owner(id) == Owner::Other);
        let depth = callback.unwrap_or(own);
        let inside = stack.frames[..depth].iter().map(|id| (self.frames[id.index()], owner(id)));
        let on_failure = failure::at_site(stack.on_failure, inside);
        let member = Member {
            stack,
            depth,
            frame: stack.frames[depth],
            blame: self.run.blame(stack, depth),
            on_failure,
            verdict: None,
        };
        let Frame { file, line, .. } = self.frames[member.frame.index()];
        let place =
            || (stack.kind.as_str(), self.identity(&member).0, file, line, !stack.scope.is_empty());
        let verdict =
            (!self.measured.is_empty()).then(|| self.measured.get(&place()).copied()).flatten();
        Some(Member { on_failure: measured::on_failure(on_failure, verdict), verdict, ..member })
    }

    /// Inlined functions have bare names, which need their file, and inlined closures have none.
    fn identity(&self, member: &Member<'_>) -> (&str, Option<&'a str>, &'static str) {
        let home = |id: FrameId| (self.frames[id.index()].file, self.run.is_test[id.index()]);
        let own @ (file, is_test) = home(member.frame);
        let nearby = member.stack.frames[member.depth..].iter().filter(|&&id| home(id) == own);
        let name = nearby
            .map(|id| self.names[id.index()].as_str())
            .find(|name| !name.is_empty())
            .unwrap_or("{closure}");
        let ending = if is_test && member.blame == Blame::Unknown { ITERATOR } else { EMPTY };
        (name, file.filter(|_| site_name::is_bare(name)), ending)
    }

    /// A site's stacks may have peaked in different processes. No site held more than a process did.
    fn cap_holdings(&self, kind: Kind, numbers: &mut Numbers) {
        if let Some(peak) = self.run.usage(kind).and_then(|process| process.peak_bytes) {
            numbers.peak_bytes = numbers.peak_bytes.map(|held| held.min(peak));
            numbers.gap_bytes = numbers.gap_bytes.map(|held| held.min(peak));
        }
    }
}
