//! Unwinding with the system's unwinder, which handles every frame that an exception can pass.

#![allow(unsafe_code)]

use super::entries::{self, Boundary};
use super::{MOST_FRAMES, jobs};
use crate::ambient::{Ambient, marker};
use crate::format::journal::NodeId;
use crate::recorder::registry::{self, FrameAddress};
use crate::recorder::runtime::guard;
use crate::recorder::sys::unwinder;

/// Room for the unwinder's own frames, which come first.
const SPARE_FRAMES: usize = 32;

/// The calling thread's stack, innermost frame first.
pub struct Stack {
    pub addresses: Vec<usize>,
    /// The stack pointer in each frame.
    pointers: Vec<usize>,
}

impl Stack {
    #[inline(never)]
    pub fn current() -> Option<Self> {
        guard::run(|| {
            let (mut addresses, mut pointers) = (Vec::with_capacity(120), Vec::with_capacity(120));
            each_frame(|address, pointer| {
                addresses.push(address);
                pointers.push(pointer);
            });
            Some(Self { addresses, pointers })
        })
    }

    /// Returns whether the thread's state was right already.
    pub fn settle(&self) -> bool {
        let Some(marker) = marker::return_address() else { return true };
        let marked = self.addresses.iter().position(|&address| address == marker);
        let inside = &self.addresses[..marked.unwrap_or(self.addresses.len())];
        let has_entries = marked.is_some() || Ambient::has_open_entries();
        let boundary = match (has_entries.then(|| jobs::first_among(inside)).flatten(), marked) {
            (Some(job), _) => Boundary::Job(self.pointers[job]),
            (None, Some(marked)) => Boundary::Marker(self.pointers[marked]),
            (None, None) if self.addresses.len() > MOST_FRAMES => Boundary::Cut,
            (None, None) => self.pointers.last().map_or(Boundary::Cut, |&it| Boundary::End(it)),
        };
        // SAFETY: a stack is settled by the call that took it, and that frame is one of its callers.
        unsafe { entries::adopt(boundary, (&raw const boundary).addr()) }
    }
}

/// The node of a stack of return addresses.
pub fn number(addresses: &[usize]) -> Option<NodeId> {
    let kept = &addresses[..addresses.len().min(MOST_FRAMES + 1)];
    let mut frames = guard::run(|| Some(Vec::with_capacity(kept.len())))?;
    for &address in kept {
        frames.push(registry::frame_address(address)?);
    }
    if let Some(beyond) = frames.get_mut(MOST_FRAMES) {
        *beyond = FrameAddress::CUT;
    }
    registry::stack(&frames)
}

/// Innermost first, and more than are kept if the stack is too deep. Needs the reentrancy guard.
pub fn return_addresses() -> Vec<usize> {
    let mut frames = Vec::with_capacity(120);
    each_frame(|address, _| frames.push(address));
    frames
}

/// Gives each frame's return address and stack pointer.
fn each_frame(mut visit: impl FnMut(usize, usize)) {
    let mut count = 0;
    unwinder::trace(&mut |frame| {
        if frame.address != 0 {
            visit(frame.address, frame.stack_pointer);
            count += 1;
        }
        count <= MOST_FRAMES + SPARE_FRAMES
    });
}

/// The innermost frames of the stack below the running signal handler. Needs the reentrancy guard.
pub fn interrupted_addresses() -> Vec<usize> {
    let mut frames = Vec::with_capacity(120);
    unwinder::trace(&mut |frame| {
        if frame.address != 0 && (frame.is_interrupted || !frames.is_empty()) {
            // Readers step back from a return address, and an interrupted one is exact.
            frames.push(frame.address + usize::from(frame.is_interrupted));
        }
        frames.len() < frames.capacity()
    });
    frames
}
