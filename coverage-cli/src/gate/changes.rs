//! What is new inside an accepted site: its allocating lines, and its callers.

use std::collections::{BTreeMap, BTreeSet};

use retry_coverage::format::row::OnFailure;

use super::accepted::Accepted;
use crate::analysis::parts::{Part, method};

const MOST_LOOK_ALIKES: usize = 8;

/// The lines that the entry does not account for, each with any others that could as well be the
/// new one.
///
/// Line numbers change with every edit, so lines are told apart by what they call and then by size.
pub fn new_lines<'a>(calls: &[Part<'a>], entry: &Accepted) -> Vec<(Part<'a>, Vec<u32>)> {
    let Some(mut spare) = entry.calls.clone() else { return Vec::new() };
    let high_water = |part: &Part<'_>| part.numbers.most_bytes.unwrap_or(0);
    // A line that aborts is never the one that returned an error.
    let may_replace = |line: &Part<'_>, old: &str| {
        line.on_failure != OnFailure::Aborts || !entry.fallible.contains(old)
    };
    let mut by_callee = BTreeMap::<_, Vec<_>>::new();
    calls.iter().for_each(|call| by_callee.entry(&call.name).or_default().push(call));
    let mut new = Vec::new();
    let mut gone = Spares::default();
    for (name, all) in by_callee {
        let (mut before, mut left) = (Spares::default(), all.clone());
        spare.remove(name).into_iter().flatten().for_each(|size| before.add(order(size), size));
        // The pairs that are closest in size are made first.
        for distance in 0..=u64::BITS {
            left.retain(|line| {
                let own = order(high_water(line));
                let mut orders = [own.saturating_sub(distance), own + distance].into_iter();
                !may_replace(line, name) || orders.all(|order| before.take(order, 0).is_none())
            });
        }
        spare.insert(name.clone(), before.0.iter().map(|&(_, size, _)| size).collect());
        let is_new = BTreeSet::from_iter(left.iter().map(|it| it.line));
        let mut matched = BTreeMap::<_, Vec<_>>::new();
        for other in all.iter().filter(|it| !is_new.contains(&it.line)) {
            matched.entry(order(high_water(other))).or_default().extend(other.line);
        }
        let look_alikes = |line| {
            matched.get(&order(high_water(line))).into_iter().flatten().take(MOST_LOOK_ALIKES)
        };
        new.extend(left.iter().map(|&line| (line.clone(), look_alikes(line).copied().collect())));
    }
    // A line that calls something else now, and holds about as much, was only reworded.
    for (name, sizes) in &spare {
        sizes.iter().for_each(|&size| gone.add(entry.fallible.contains(name), size));
    }
    new.retain(|(line, _)| {
        let least = high_water(line).div_ceil(2);
        let fallible = (line.on_failure != OnFailure::Aborts).then(|| gone.take(true, least));
        fallible.flatten().or_else(|| gone.take(false, least)).is_none()
    });
    new
}

/// The callers that the entry does not account for, each at the line that brought the most.
pub fn new_callers<'a>(callers: Vec<Part<'a>>, entry: &Accepted) -> Vec<Part<'a>> {
    let mut functions = BTreeMap::<_, Part<'_>>::new();
    for caller in callers.into_iter().filter(|_| entry.calls.is_some()) {
        let Some(known) = functions.get_mut(&caller.name) else {
            functions.insert(caller.name.clone(), caller);
            continue;
        };
        if caller.total() > known.total() {
            (known.line, known.example) = (caller.line, caller.example);
        }
        known.numbers.add(caller.numbers);
    }
    let (mut by_name, mut gone) = (Spares::default(), Spares::default());
    for (name, &bytes) in entry.callers.iter().filter(|(name, _)| !functions.contains_key(*name)) {
        by_name.add(method(name).to_owned(), bytes);
    }
    let mut new =
        Vec::from_iter(functions.into_values().filter(|it| !entry.callers.contains_key(&it.name)));
    // One that takes the place of another was renamed, or has taken over its call.
    new.retain(|caller| by_name.take(method(&caller.name).to_owned(), 0).is_none());
    by_name.0.into_iter().for_each(|(_, bytes, _)| gone.add((), bytes));
    new.retain(|caller| gone.take((), caller.total().unwrap_or(0).div_ceil(2)).is_none());
    new
}

/// The power of two that a size rounds up to.
fn order(size: u64) -> u32 {
    u64::BITS - size.saturating_sub(1).leading_zeros()
}

/// Sizes that have no partner yet, in groups. The last number tells equal ones apart.
#[derive(Default)]
struct Spares<Group>(BTreeSet<(Group, u64, usize)>);

impl<Group: Ord + Clone> Spares<Group> {
    /// Add all before any is taken.
    fn add(&mut self, group: Group, size: u64) {
        self.0.insert((group, size, self.0.len()));
    }

    /// The smallest of the group that has at least this size.
    fn take(&mut self, group: Group, least: u64) -> Option<()> {
        let found =
            self.0.range((group.clone(), least, 0)..).next().filter(|it| it.0 == group)?.clone();
        self.0.take(&found).map(drop)
    }
}
