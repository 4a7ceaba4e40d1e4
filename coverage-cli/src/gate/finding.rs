//! One thing that has changed for the worse.

use super::accepted::Line;
use crate::analysis::parts::Part;
use crate::analysis::site::Site;
use crate::model::Class;
use crate::site_name;
use crate::words::size;

#[derive(Clone, Copy)]
pub enum Change {
    NewSite,
    NewLine,
    NewCaller,
    LeftScope,
    NoLongerFallible,
    /// With the earlier `most_bytes`.
    HoldsMore(u64),
    /// With the earlier `max_bytes`.
    AsksForMore(u64),
}

pub struct Finding<'a> {
    pub site: &'a Site<'a>,
    pub change: Change,
    /// The line to blame, and what was allocated through it.
    pub part: Part<'a>,
    /// The figures of what it takes the place of.
    pub before: Option<Line>,
    /// If its own line is not edited, the edited one that brings it the most.
    pub through: Option<String>,
}

impl<'a> Finding<'a> {
    pub fn at_site(site: &'a Site<'a>, change: Change) -> Self {
        Self::at(site, change, Part::whole(site), None)
    }

    pub fn at(site: &'a Site<'a>, change: Change, part: Part<'a>, before: Option<Line>) -> Self {
        Self { site, change, part, before, through: None }
    }

    pub fn title(&self) -> String {
        let Site { kind, status, .. } = self.site;
        let (name, numbers) = (&self.part.name, self.part.numbers);
        let site = match status {
            Class::AbortsInScope => format!("{kind} site that aborts in a scope"),
            Class::UnknownInScope => format!("{kind} site that may abort in a scope"),
            _ => format!("{} {kind} site", status.name()),
        };
        let grew = |what, before, now| {
            format!("{kind} site's {what} grew from {} to {}", size(before), size(now))
        };
        match self.change {
            Change::NewSite => format!("new {site}"),
            Change::NewLine => format!("{} call of {name} in the {site}", self.adjective()),
            Change::NewCaller => format!("{name} is a new caller of the {site}"),
            Change::LeftScope => format!("{kind} allocation that has lost its scope"),
            Change::NoLongerFallible => format!(
                "new call of {name}, which aborts where a {kind} allocation returned an error"
            ),
            Change::HoldsMore(before) => grew("high-water mark", before, numbers.most_bytes),
            Change::AsksForMore(before) => grew("largest allocation", before, numbers.max_bytes),
        }
    }

    pub fn adjective(&self) -> &'static str {
        let is_same_call = self.before.as_ref().is_some_and(|it| it.call == self.part.name);
        if matches!(self.change, Change::NewLine) && is_same_call { "larger" } else { "new" }
    }

    /// Empty if it is not known.
    pub fn place(&self) -> String {
        site_name::place(self.part.file, self.part.line)
    }

    pub fn is_growth(&self) -> bool {
        matches!(self.change, Change::HoldsMore(_) | Change::AsksForMore(_))
    }
}
