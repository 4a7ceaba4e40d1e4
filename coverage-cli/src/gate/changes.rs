//! What is new inside an accepted site: its allocating lines, and its callers.

use std::collections::BTreeMap;

use retry_coverage::format::row::OnFailure;

use super::accepted::Accepted;
use crate::analysis::parts::{Part, method};

/// The lines that the entry does not account for, each with any others that could as well be the
/// new one.
///
/// Line numbers change with every edit, so lines are told apart by what they call and then by size.
pub fn new_lines<'a>(calls: &[Part<'a>], entry: &Accepted) -> Vec<(Part<'a>, Vec<u32>)> {
    let Some(mut spare) = entry.calls.clone() else { return Vec::new() };
    let high_water = |part: &Part<'_>| part.numbers.most_bytes.unwrap_or(0);
    let distance = |first: u64, second: u64| order(first).abs_diff(order(second));
    // A line that aborts is never the one that returned an error.
    let may_replace = |line: &Part<'_>, old: &str| {
        line.on_failure != OnFailure::Aborts || !entry.fallible.contains(old)
    };
    let mut by_callee = BTreeMap::<_, Vec<_>>::new();
    calls.iter().for_each(|call| by_callee.entry(&call.name).or_default().push(call));
    let mut new = Vec::new();
    for (name, all) in by_callee {
        let (before, mut left) = (spare.entry(name.clone()).or_default(), all.clone());
        // The pairs that are closest in size are made first.
        for within in 0..=u64::BITS {
            left.retain(|line| {
                !may_replace(line, name)
                    || take(before, |size| distance(size, high_water(line)) <= within).is_none()
            });
        }
        let is_alike = |line: &Part<'_>, other: &Part<'_>| {
            distance(high_water(line), high_water(other)) == 0
                && left.iter().all(|it| it.line != other.line)
        };
        let look_alikes = |line| {
            all.iter()
                .filter(|other| is_alike(line, other))
                .filter_map(|other| other.line)
                .collect()
        };
        new.extend(left.iter().map(|&line| (line.clone(), look_alikes(line))));
    }
    // A line that calls something else now, and holds about as much, was only reworded.
    let mut gone = Vec::from_iter(
        spare.iter().flat_map(|(name, sizes)| sizes.iter().map(move |&size| (size, name))),
    );
    gone.sort_unstable();
    new.retain(|(line, _)| {
        take(&mut gone, |(size, name)| {
            high_water(line) <= size.saturating_mul(2) && may_replace(line, name)
        })
        .is_none()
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
    let gone = entry.callers.iter().filter(|(name, _)| !functions.contains_key(*name));
    let mut gone = Vec::from_iter(gone.map(|(name, &bytes)| (bytes, method(name))));
    gone.sort_unstable();
    let mut new =
        Vec::from_iter(functions.into_values().filter(|it| !entry.callers.contains_key(&it.name)));
    // One that takes the place of another was renamed, or has taken over its call.
    new.retain(|caller| take(&mut gone, |(_, name)| name == method(&caller.name)).is_none());
    new.retain(|caller| {
        take(&mut gone, |(bytes, _)| caller.total() <= Some(bytes.saturating_mul(2))).is_none()
    });
    new
}

/// The power of two that a size rounds up to.
fn order(size: u64) -> u32 {
    u64::BITS - size.saturating_sub(1).leading_zeros()
}

fn take<T: Copy>(items: &mut Vec<T>, is_wanted: impl Fn(T) -> bool) -> Option<T> {
    Some(items.remove(items.iter().position(|&item| is_wanted(item))?))
}
