//! Grouping rows into ranked sites.

use std::cmp::Reverse;

use foldhash::HashMap;
use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::row::{Numbers, OnFailure, Status};
use retry_coverage::symbols::StdCall;

use super::most;
use super::ownership::{self, Owner};
use super::site::{Member, Site};
use crate::input::dataset::{Dataset, Entry, FrameId};
use crate::settings::Sort;
use crate::site_name;

pub struct Grouping<'a, 'b> {
    pub data: &'a Dataset,
    pub frames: &'b [Frame<'a>],
    pub names: &'b [String],
    pub owners: &'b [Owner],
    pub sort: Sort,
    pub include_tests: bool,
}

impl<'a> Grouping<'a, '_> {
    /// The ranked sites of one status, and the rows that have none.
    pub fn sites(&self, status: Status) -> (Vec<Site<'a>>, Vec<&'a Entry>) {
        self.sites_among(status, |entry| {
            !matches!(status, Status::InScope | Status::AbortsInScope)
                || (entry.on_failure == OnFailure::Aborts) == (status == Status::AbortsInScope)
        })
    }

    pub fn sites_among(
        &self,
        status: Status,
        is_wanted: impl Fn(&Entry) -> bool,
    ) -> (Vec<Site<'a>>, Vec<&'a Entry>) {
        let (mut groups, mut foreign) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        let of_rows = if status == Status::AbortsInScope { Status::InScope } else { status };
        for entry in self.data.with_status(of_rows).filter(|entry| is_wanted(entry)) {
            match self.member(entry) {
                Some(member) => {
                    groups.entry((entry.kind, self.identity(&member))).or_default().push(member)
                }
                None => foreign.push(entry),
            }
        }
        let mut sites: Vec<_> = (groups.into_iter())
            .map(|((kind, (function, file)), members)| {
                let id = site_name::id(function, file);
                let mut site =
                    Site::new(status, function.to_owned(), id, members, self.frames, self.sort);
                let lines = site.lines.iter_mut().map(|line| &mut line.numbers);
                lines.chain([&mut site.numbers]).for_each(|it| self.cap_holdings(kind, it));
                site
            })
            .collect();
        most::raise(&mut sites, self.data, self.frames);
        sites.sort_by_cached_key(|site| {
            let is_apart = site.in_test && !self.include_tests;
            (is_apart, Reverse(self.sort.rank(&site.numbers)), site.kind, site.id.clone())
        });
        (sites, foreign)
    }

    /// `None` for a row that is at no site.
    fn member(&self, entry: &'a Entry) -> Option<Member<'a>> {
        let owner = |id: &FrameId| self.owners[id.index()];
        let is_test = |id: &FrameId| self.data.is_test[id.index()];
        // The product may lack the debug info that its tests have, and must not pass for them.
        let has_path = |id: &FrameId| {
            let file = self.frames[id.index()].file;
            file.is_some_and(|file| !ownership::is_external(file)) && !is_test(id)
        };
        let stack = entry.stack.iter().map(|id| (owner(id), has_path(id)));
        // A scope counts wherever it is opened, and no leak or abort in one may go unlisted.
        let anywhere = || {
            let first = entry.stack.iter().position(|id| owner(id) != Owner::System).unwrap_or(0);
            let depth = if entry.status == Ok(Status::InScope) { first } else { 0 };
            (entry.status != Ok(Status::Uncovered) && !entry.stack.is_empty()).then_some(depth)
        };
        let own = ownership::site_in(stack).or_else(anywhere)?;
        // What a test's callback allocates is the test's, even where `--own` leaves tests out.
        let callback =
            entry.stack[..own].iter().position(|id| is_test(id) && owner(id) == Owner::Other);
        let depth = callback.unwrap_or(own);
        // Null goes to whoever called the allocator, and a dependency usually aborts on it.
        let is_null_for_another = entry.on_failure == OnFailure::Returns
            && depth > 1
            && StdCall::of(self.frames[entry.stack[0].index()].function) == StdCall::Raw;
        Some(Member {
            entry,
            depth,
            in_test: entry.stack[..=depth].iter().any(is_test),
            on_failure: if is_null_for_another { OnFailure::Unknown } else { entry.on_failure },
        })
    }

    /// Inlined functions have bare names, which need their file, and inlined closures have none.
    fn identity(&self, member: &Member<'_>) -> (&str, Option<&'a str>) {
        let home = |id: FrameId| (self.frames[id.index()].file, self.data.is_test[id.index()]);
        let own @ (file, _) = home(member.frame());
        let nearby = member.entry.stack[member.depth..].iter().filter(|&&id| home(id) == own);
        let name = nearby
            .map(|id| self.names[id.index()].as_str())
            .find(|name| !name.is_empty())
            .unwrap_or("{closure}");
        (name, file.filter(|_| site_name::is_bare(name)))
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
        if let Some(peak) = process.and_then(|process| process.numbers().peak_bytes) {
            numbers.peak_bytes = numbers.peak_bytes.map(|held| held.min(peak));
            numbers.gap_bytes = numbers.gap_bytes.map(|held| held.min(peak));
        }
    }
}
