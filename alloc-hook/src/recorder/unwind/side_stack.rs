//! Stacks of our own. Without optimisation, learning a stack takes more than a small thread has.

use crate::recorder::runtime::mode::Restart;
use crate::recorder::runtime::{Lock, Renewable};
use crate::recorder::sys::stack::GuardedStack;

/// The work takes a small part of this, and only that part is ever resident.
const BYTES: usize = 1 << 20;
/// Any more are unmapped after their use.
const MOST_KEPT: usize = 8;

/// Those that no thread is on. They last as long as the process.
static SIDE_STACKS: Renewable<Lock<Vec<GuardedStack>>> = Renewable::new(Lock::new(Vec::new()));

pub fn renew(restart: &Restart) {
    SIDE_STACKS.renew(restart, Lock::new(Vec::new()));
}

/// `None` if there is no stack to be had.
pub fn run<T>(mut work: impl FnMut() -> Option<T>) -> Option<T> {
    let mut stack = SIDE_STACKS.with(|free| free.pop().or_else(|| GuardedStack::new(BYTES)))?;
    let mut output = None;
    stack.run(&mut || output = work());
    SIDE_STACKS.with(|free| (free.len() < MOST_KEPT).then(|| free.push(stack)));
    output
}
