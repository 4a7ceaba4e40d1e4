//! Stacks as small numbers. A frame calls few others, so a callee is named by its place among them.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// Returns the numbers, and the distinct frames that they refer to.
///
/// A stack is its length, how many outer frames it shares with the one before, and a number for
/// each other frame, outermost first: its place among the callees that its caller has had, or, for
/// a new callee, the complement of its place in the frames.
pub fn encode<'a, F: Copy + Eq + Hash + 'a>(
    stacks: impl Iterator<Item = &'a [F]>,
) -> (Vec<isize>, IndexSet<F, RandomState>) {
    let (mut numbers, mut frames) = (Vec::new(), IndexSet::default());
    let mut callees = foldhash::HashMap::<Option<F>, IndexSet<F, RandomState>>::default();
    let mut previous: &[F] = &[];
    for stack in stacks {
        let shared = stack.iter().zip(previous).take_while(|(a, b)| a == b).count();
        numbers.extend([stack.len() as isize, shared as isize]);
        for (depth, &frame) in stack.iter().enumerate().skip(shared) {
            let caller = stack[..depth].last().copied();
            numbers.push(match callees.entry(caller).or_default().insert_full(frame) {
                (place, false) => place as isize,
                (_, true) => !(frames.insert_full(frame).0 as isize),
            });
        }
        previous = stack;
    }
    (numbers, frames)
}
