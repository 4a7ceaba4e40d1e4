//! Choosing the rows and frames that go into the page.

use indexmap::IndexMap;
use retry_coverage::format::row::{Numbers, Status};

use crate::analysis::Analysis;
use crate::analysis::site::{Member, Site};
use crate::input::compact::PackedNumbers;
use crate::input::dataset::{Entry, FrameId};

#[derive(Clone, Copy)]
pub struct Detail {
    /// How many frames are kept outside each site. A site's worst stack stays whole.
    pub callers: usize,
    /// How many stacks are kept apart. Each site keeps its worst, and the rest are summed by line.
    pub stacks: usize,
}

/// A row on its way into the page.
pub struct Placed<'a> {
    /// For a sum, the worst of its rows.
    pub entry: &'a Entry,
    pub site: Option<(usize, Member<'a>)>,
    pub figures: PackedNumbers,
    pub most_is_bound: bool,
    /// How many rows it is the sum of, or zero.
    pub summed: usize,
    /// Outermost first. `None` stands for the frames that were left out.
    pub stack: Vec<Option<FrameId>>,
}

type Unplaced<'a> = (&'a Entry, Option<(usize, Member<'a>)>);

impl<'a> Placed<'a> {
    fn new((entry, site): Unplaced<'a>, callers: usize) -> Self {
        let wanted = callers.saturating_add(site.map_or(0, |(_, member)| member.depth) + 1);
        let kept = wanted.min(entry.stack.len());
        let mark = (kept < entry.stack.len()).then_some(None);
        let frames = entry.stack[..kept].iter().rev().copied().map(Some);
        Self {
            entry,
            site,
            figures: entry.figures().into(),
            most_is_bound: entry.numbers().most_bytes.is_none(),
            summed: 0,
            stack: mark.into_iter().chain(frames).collect(),
        }
    }

    /// A row of the site's frame alone, or of no frame where there is no site.
    fn sum(first: Unplaced<'a>, figures: Numbers, summed: usize) -> Self {
        let frame = first.1.map(|(_, member)| Some(member.frame()));
        let site = first.1.map(|(index, member)| (index, Member { depth: 0, ..member }));
        let stack = [None].into_iter().chain(frame).collect();
        Self { entry: first.0, site, figures: figures.into(), most_is_bound: true, summed, stack }
    }
}

/// Sorted by stack, so that neighbours share their outer frames.
pub fn place<'a>(analysis: &Analysis<'a>, sites: &[&Site<'a>], detail: Detail) -> Vec<Placed<'a>> {
    let lengths = sites.iter().map(|site| site.members.len()).chain([analysis.foreign.len()]);
    let each = share_of_each(lengths.collect(), detail.stacks);
    let mut placed = Vec::new();
    for (index, site) in sites.iter().enumerate() {
        let mut rows = site.members.iter().map(|&member| (member.entry, Some((index, member))));
        placed.extend(rows.next().map(|worst| Placed::new(worst, usize::MAX)));
        placed.extend(rows.by_ref().take(each - 1).map(|row| Placed::new(row, detail.callers)));
        placed.extend(sums(rows));
    }
    let mut foreign = analysis.foreign.iter().map(|&entry| (entry, None));
    placed.extend(foreign.by_ref().take(each).map(|row| Placed::new(row, detail.callers)));
    placed.extend(sums(foreign));
    let whole = |entry| Placed::new((entry, None), usize::MAX);
    for status in
        [Status::Nested, Status::Skipped, Status::Usage, Status::Timeline, Status::Resident]
    {
        placed.extend(analysis.data.with_status(status).map(whole));
    }
    for status in [Status::Covered, Status::Leaked] {
        placed
            .extend(analysis.data.with_status(status).filter(|it| it.stack.is_empty()).map(whole));
    }
    placed.sort_by(|a, b| a.stack.cmp(&b.stack));
    placed
}

/// The most that each list may keep, so that they keep `all` between them. It is at least one.
fn share_of_each(mut lengths: Vec<usize>, mut all: usize) -> usize {
    lengths.sort_unstable();
    for (at, &length) in lengths.iter().enumerate() {
        let share = all / (lengths.len() - at);
        if length > share {
            return share.max(1);
        }
        all -= length;
    }
    usize::MAX
}

/// Rows are added up unless they differ in something that the page filters or groups by.
fn sums<'a>(rows: impl Iterator<Item = Unplaced<'a>>) -> impl Iterator<Item = Placed<'a>> {
    let mut sums = IndexMap::<_, _, foldhash::fast::RandomState>::default();
    for row @ (entry, site) in rows {
        let line = site.map(|(_, member)| (member.frame(), member.on_failure));
        let key = (entry.kind, line, &entry.label, &entry.scope, &entry.detail);
        let (_, figures, count) = sums.entry(key).or_insert((row, Numbers::default(), 0));
        figures.add(entry.figures());
        *count += 1;
    }
    sums.into_values().map(|(first, figures, count)| Placed::sum(first, figures, count))
}
