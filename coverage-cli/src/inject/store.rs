//! Keeping a campaign in its file, beside what an earlier one found at other sites.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use foldhash::HashSet;

use super::survey::Target;
use crate::console;
use crate::verdicts::{Campaign, Done, Extent, Tried};

pub struct Store<'a> {
    /// `None` if the file is left alone.
    path: Option<&'a Path>,
    campaign: Campaign,
}

impl<'a> Store<'a> {
    /// `is_picked` says that the user has named the `chosen` sites.
    pub fn new(
        path: &'a Path,
        earlier: Option<Campaign>,
        subject: String,
        all: &[Target],
        chosen: &[&Target],
        is_picked: bool,
    ) -> Self {
        // A look at a few sites under other conditions must not cost a whole campaign its verdicts.
        let is_larger = |it: &Campaign| it.subject != subject && it.sites.len() > chosen.len();
        let is_aside = is_picked && earlier.as_ref().is_some_and(is_larger);
        if is_aside {
            console::note(format_args!(
                "{} holds another campaign and is left alone; -o saves this one",
                path.display()
            ));
        }
        let mut campaign =
            earlier.filter(|it| it.subject == subject).unwrap_or_else(|| Campaign::new(subject));
        campaign.covered_sites =
            all.iter().filter(|it| it.lines.iter().any(|line| line.is_covered)).count();
        Self { path: (!is_aside).then_some(path), campaign }
    }

    /// The trials of an interrupted campaign, if they are wanted.
    pub fn take_done(&mut self, is_wanted: bool) -> BTreeMap<String, Done> {
        Some(std::mem::take(&mut self.campaign.done)).filter(|_| is_wanted).unwrap_or_default()
    }

    /// `done` is `None` once the campaign is complete.
    pub fn save(
        &mut self,
        sites: Vec<Tried>,
        extent: Extent,
        runs: usize,
        done: Option<BTreeMap<String, Done>>,
    ) -> Result<()> {
        let campaign = &mut self.campaign;
        campaign.add(sites);
        (campaign.extent, campaign.runs, campaign.complete) = (extent, runs, done.is_none());
        campaign.done = done.unwrap_or_default();
        self.path.map_or(Ok(()), |path| campaign.write(path))
    }

    /// With only these sites.
    pub fn into_campaign(mut self, chosen: &[&Target]) -> Campaign {
        let ids = HashSet::from_iter(chosen.iter().map(|it| it.id()));
        self.campaign.sites.retain(|tried| ids.contains(&tried.id()));
        self.campaign.done.clear();
        self.campaign
    }
}
