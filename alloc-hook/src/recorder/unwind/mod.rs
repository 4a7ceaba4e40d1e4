//! From "here" to the number of the calling thread's stack.

mod portable;

pub(super) use portable::return_addresses;

use crate::data::journal::NodeId;

/// The most frames kept of one stack. Outer ones are replaced by a mark.
const MOST_FRAMES: usize = 1024;

#[inline(always)]
pub(super) fn current_stack() -> Option<NodeId> {
    portable::current_stack()
}
