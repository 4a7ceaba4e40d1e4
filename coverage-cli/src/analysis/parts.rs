//! A site's stacks by the call that allocates, and by who called the site.

use std::collections::BTreeMap;

use retry_coverage::format::frame::split_outside_brackets;
use retry_coverage::format::row::{Numbers, OnFailure};
use retry_coverage::format::test_name::is_test_name;

use super::Analysis;
use super::identity::canonical;
use super::ownership::Owner;
use super::site::{Member, Site};
use crate::model::{FrameId, Stack};

/// The name of a line's call when the site's own frame is the innermost.
const DIRECT: &str = "(direct)";

/// Some of a site's stacks, and the line that they share.
#[derive(Clone)]
pub struct Part<'a> {
    pub name: String,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub numbers: Numbers,
    /// The worst of its stacks'.
    pub on_failure: OnFailure,
    /// The worst of its stacks that a test reached, or else the worst.
    pub example: &'a Stack,
}

impl<'a> Part<'a> {
    pub fn whole(site: &Site<'a>) -> Self {
        Self {
            name: site.function.clone(),
            file: site.file(),
            line: site.line(),
            numbers: site.numbers,
            on_failure: site.on_failure,
            example: site.example(),
        }
    }

    /// What it allocated in the whole run. A `realloc` can hold more than it added.
    pub fn total(&self) -> Option<u64> {
        Some(self.numbers.bytes?.max(self.numbers.most_bytes.unwrap_or(0)))
    }
}

impl<'a> Analysis<'a> {
    /// Each line of the site with each function that it calls to allocate, in the order of the
    /// source. That function's name is short, so that it is the same in any build.
    pub fn calls(&self, site: &Site<'a>, is_wanted: impl Fn(&Member<'_>) -> bool) -> Vec<Part<'a>> {
        self.parts(site, |member| {
            is_wanted(member).then_some(())?;
            let inner = member.stack.frames[..member.depth].iter().rev();
            let callee =
                inner.map(|id| self.names[id.index()].as_str()).find(|name| !name.is_empty());
            Some((member.frame, callee.map_or(DIRECT, method).to_owned()))
        })
    }

    /// Each line of the product that calls the site.
    pub fn callers(
        &self,
        site: &Site<'a>,
        is_wanted: impl Fn(&Member<'_>) -> bool,
    ) -> Vec<Part<'a>> {
        self.parts(site, |member| {
            is_wanted(member).then_some(())?;
            let is_caller = |id: &&FrameId| {
                let name = &self.names[id.index()];
                !matches!(self.owners[id.index()], Owner::Other | Owner::System)
                    && !name.is_empty()
                    && *name != site.function
            };
            let id = *member.stack.frames[member.depth + 1..].iter().find(is_caller)?;
            (!self.is_apart(self.run.is_test[id.index()]))
                .then(|| (id, short(&self.names[id.index()])))
        })
    }

    /// The frames of a stack that are the user's, from its site outward, each with its function.
    pub fn own_frames<'s>(
        &'s self,
        member: &Member<'s>,
    ) -> impl Iterator<Item = (FrameId, &'s str)> {
        let own = member.stack.frames[member.depth..].iter();
        let own = own.filter(|id| !matches!(self.owners[id.index()], Owner::Other | Owner::System));
        own.map(|&id| (id, self.names[id.index()].as_str()))
    }

    fn parts(
        &self,
        site: &Site<'a>,
        part_of: impl Fn(&Member<'_>) -> Option<(FrameId, String)>,
    ) -> Vec<Part<'a>> {
        let mut parts = BTreeMap::new();
        let members =
            site.members.iter().filter(|member| site.in_test || !self.is_apart(member.in_test()));
        for (member, (id, name)) in members.filter_map(|member| Some((member, part_of(member)?))) {
            let frame = self.frames[id.index()];
            let (numbers, on_failure, example) = parts
                .entry((frame.file, frame.line, name))
                .or_insert((Numbers::default(), member.on_failure, member.stack));
            *on_failure = member.on_failure.max(*on_failure);
            numbers.add(member.stack.figures());
            let use_of = |stack: &Stack| {
                (!stack.witness.command.is_empty(), is_test_name(&stack.witness.test))
            };
            if use_of(member.stack) > use_of(example) {
                *example = member.stack;
            }
        }
        parts
            .into_iter()
            .map(|((file, line, name), (numbers, on_failure, example))| Part {
                on_failure,
                name,
                file,
                line,
                numbers,
                example,
            })
            .collect()
    }
}

/// The last part of a Rust or a JVM name.
pub fn method(function: &str) -> &str {
    function.rsplit([':', '.']).next().unwrap_or(function)
}

/// `Table::insert` for `<db::table::Table as db::Store>::insert`.
pub fn short(function: &str) -> String {
    let function = canonical(function);
    let Some((owner, name)) = function.rsplit_once("::") else { return function };
    let on = owner.strip_prefix('<').and_then(|inner| split_outside_brackets(inner, " as "));
    format!("{}::{name}", method(on.map_or(owner, |(on, _)| on)))
}
