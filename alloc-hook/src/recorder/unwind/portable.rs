//! Unwinding with the `backtrace` crate, which handles every frame that the system's unwinder does.

#![allow(unsafe_code)]

use super::MOST_FRAMES;
use crate::data::journal::NodeId;
use crate::recorder::modules::{self, FrameAddress};
use crate::recorder::{store, thread};

#[inline(never)]
pub(super) fn current_stack() -> Option<NodeId> {
    let mut frames = thread::busy(|| {
        Some(
            return_addresses()
                .into_iter()
                .map(|address| FrameAddress(address as u64))
                .collect::<Vec<_>>(),
        )
    })?;
    let cut = frames.len() > MOST_FRAMES;
    for frame in &mut frames {
        *frame = modules::frame_address(frame.0 as usize)?;
    }
    if cut {
        frames[MOST_FRAMES] = FrameAddress::CUT;
    }
    store::stack(&frames)
}

/// Innermost first, and one more than are kept if the stack is too deep.
pub(in crate::recorder) fn return_addresses() -> Vec<usize> {
    let mut frames = Vec::with_capacity(120);
    let collect = |frame: &backtrace::Frame| {
        if !frame.ip().is_null() {
            frames.push(frame.ip().addr());
        }
        frames.len() <= MOST_FRAMES
    };
    // SAFETY: on Linux this is `_Unwind_Backtrace`, which is thread-safe. The synchronised form
    // takes a lock that the program holds while it takes a backtrace of its own.
    unsafe { backtrace::trace_unsynchronized(collect) };
    frames
}
