//! One thing that has changed for the worse.

use crate::model::Class;

use crate::analysis::parts::Part;
use crate::analysis::site::Site;
use crate::site_name;
use crate::words::size;

pub enum Change {
    NewSite,
    /// With the other lines that could as well be the new one.
    NewLine(Vec<u32>),
    NewCaller,
    /// With the baseline's `most_bytes`.
    HoldsMore(u64),
    /// With the baseline's `max_bytes`.
    AsksForMore(u64),
}

pub struct Finding<'a> {
    pub site: &'a Site<'a>,
    pub change: Change,
    /// The line to blame, and what was allocated through it.
    pub part: Part<'a>,
}

impl<'a> Finding<'a> {
    pub fn at_site(site: &'a Site<'a>, change: Change) -> Self {
        Self { site, change, part: Part::whole(site) }
    }

    pub fn title(&self) -> String {
        let Site { kind, status, numbers, .. } = self.site;
        let site = match status {
            Class::AbortsInScope => format!("{kind} site that aborts in a scope"),
            Class::UnknownInScope => format!("{kind} site that may abort in a scope"),
            _ => format!("{} {kind} site", status.name()),
        };
        match self.change {
            Change::NewSite => format!("new {site}"),
            Change::NewLine(_) => format!("new call of {} in the {site}", self.part.name),
            Change::NewCaller => format!("{} is a new caller of the {site}", self.part.name),
            Change::HoldsMore(before) => {
                format!(
                    "{kind} site's high-water mark grew from {} to {}",
                    size(before),
                    size(numbers.most_bytes)
                )
            }
            Change::AsksForMore(before) => {
                format!(
                    "{kind} site's largest allocation grew from {} to {}",
                    size(before),
                    size(numbers.max_bytes)
                )
            }
        }
    }

    /// Empty if it is not known.
    pub fn place(&self) -> String {
        let place = site_name::place(self.part.file, self.part.line);
        match &self.change {
            Change::NewLine(look_alikes) if !look_alikes.is_empty() => {
                let look_alikes =
                    Vec::from_iter(look_alikes.iter().map(u32::to_string)).join(" or ");
                format!("{place}, or line {look_alikes}, which is just like it")
            }
            _ => place,
        }
    }

    pub fn is_growth(&self) -> bool {
        matches!(self.change, Change::HoldsMore(_) | Change::AsksForMore(_))
    }
}
