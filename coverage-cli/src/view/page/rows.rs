//! Choosing the rows and frames that go into the page.

use crate::model::{Class, Run};
use indexmap::IndexMap;
use retry_coverage::format::row::Numbers;

use crate::analysis::Analysis;
use crate::analysis::site::{Member, Site, put_worst_first};
use crate::model::PackedNumbers;
use crate::model::{FrameId, Stack};

pub const NESTED: &str = "nested";

#[derive(Clone, Copy)]
pub struct Detail {
    /// How many frames are kept outside each site. A site's worst stack stays whole.
    pub callers: usize,
    /// How many stacks are kept apart. Each site keeps its worst, and the rest are summed by line.
    pub stacks: usize,
}

/// A stack on its way into the page.
#[derive(Clone, Copy)]
pub struct Unplaced<'a> {
    pub stack: &'a Stack,
    /// As the page's script knows it.
    pub status: &'static str,
    /// With the site's place in the page's list.
    pub site: Option<(usize, Member<'a>)>,
}

pub struct Placed<'a> {
    /// For a sum, the worst of its stacks.
    pub row: Unplaced<'a>,
    pub figures: PackedNumbers,
    pub high_water_is_bound: bool,
    /// How many stacks it is the sum of, or zero.
    pub summed: usize,
    /// Outermost first. `None` stands for the frames that were left out.
    pub frames: Vec<Option<FrameId>>,
}

impl<'a> Placed<'a> {
    fn new(row @ Unplaced { stack, site, .. }: Unplaced<'a>, callers: usize) -> Self {
        let wanted = callers.saturating_add(site.map_or(0, |(_, member)| member.depth) + 1);
        let kept = wanted.min(stack.frames.len());
        let mark = (kept < stack.frames.len()).then_some(None);
        let frames = stack.frames[..kept].iter().rev().copied().map(Some);
        Self {
            row,
            figures: stack.figures().into(),
            high_water_is_bound: stack.numbers().most_bytes.is_none(),
            summed: 0,
            frames: mark.into_iter().chain(frames).collect(),
        }
    }

    /// A row of the site's frame alone, or of no frame where there is no site.
    fn sum(first: Unplaced<'a>, figures: Numbers, summed: usize) -> Self {
        let frame = first.site.map(|(_, member)| Some(member.frame));
        let site = first.site.map(|(index, member)| (index, Member { depth: 0, ..member }));
        let (row, frames) = (Unplaced { site, ..first }, [None].into_iter().chain(frame).collect());
        Self { row, figures: figures.into(), high_water_is_bound: true, summed, frames }
    }
}

/// Sorted by stack, so that neighbours share their outer frames.
pub fn place<'a>(analysis: &Analysis<'a>, sites: &[&Site<'a>], detail: Detail) -> Vec<Placed<'a>> {
    let lengths = sites.iter().map(|site| site.members.len()).chain([analysis.foreign.len()]);
    let each = share_of_each(lengths.collect(), detail.stacks);
    let mut placed = Vec::new();
    for (index, site) in sites.iter().enumerate() {
        let row = |&member: &Member<'a>| Unplaced {
            stack: member.stack,
            status: site.status.name(),
            site: Some((index, member)),
        };
        let mut members = site.members.clone();
        if each < members.len() {
            put_worst_first(&mut members, each, analysis.sort.unwrap_or_default());
        }
        let mut rows = members.iter().map(row);
        placed.extend(rows.next().map(|worst| Placed::new(worst, usize::MAX)));
        placed.extend(rows.by_ref().take(each - 1).map(|row| Placed::new(row, detail.callers)));
        placed.extend(sums(rows));
    }
    let siteless = |status| move |stack| Unplaced { stack, status, site: None };
    let mut foreign = analysis.foreign.iter().copied().map(siteless(Class::Uncovered.name()));
    placed.extend(foreign.by_ref().take(each).map(|row| Placed::new(row, detail.callers)));
    placed.extend(sums(foreign));
    let Run { nested, skipped, covered, leaked, .. } = analysis.run;
    let frameless = |stacks: &'a [Stack], class: Class| {
        stacks.iter().filter(|it| it.frames.is_empty()).map(siteless(class.name()))
    };
    let others =
        (nested.iter().map(siteless(NESTED)).chain(skipped.iter().map(siteless("skipped"))))
            .chain(frameless(covered, Class::Covered))
            .chain(frameless(leaked, Class::Leaked));
    placed.extend(others.map(|row| Placed::new(row, usize::MAX)));
    placed.sort_by(|a, b| a.frames.cmp(&b.frames));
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
    for row @ Unplaced { stack, site, .. } in rows {
        let line = site.map(|(_, member)| (member.frame, member.on_failure));
        let key = (stack.kind, line, &stack.label, &stack.scope, stack.was_refused);
        let (_, figures, count) = sums.entry(key).or_insert((row, Numbers::default(), 0));
        figures.add(stack.figures());
        *count += 1;
    }
    sums.into_values().map(|(first, figures, count)| Placed::sum(first, figures, count))
}
