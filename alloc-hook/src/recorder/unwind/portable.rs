//! Unwinding with the `backtrace` crate, which handles every frame that the system's unwinder does.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use super::MOST_FRAMES;
use crate::data::journal::NodeId;
use crate::recorder::modules::{self, FrameAddress};
use crate::recorder::{store, thread};

/// Room for the unwinder's own frames, which come first.
const SPARE_FRAMES: usize = 32;

#[inline(never)]
pub(super) fn addresses() -> Option<Vec<FrameAddress>> {
    thread::busy(|| {
        Some(return_addresses().into_iter().map(|address| FrameAddress(address as u64)).collect())
    })
}

/// The node of a stack of return addresses, which are overwritten.
pub(super) fn stack(frames: &mut [FrameAddress]) -> Option<NodeId> {
    let kept = frames.len().min(MOST_FRAMES + 1);
    let frames = &mut frames[..kept];
    for frame in &mut *frames {
        *frame = modules::frame_address(frame.0 as usize)?;
    }
    if let Some(beyond) = frames.get_mut(MOST_FRAMES) {
        *beyond = FrameAddress::CUT;
    }
    store::stack(frames)
}

/// Whether one of the nearest callers is a signal handler. Does not allocate.
pub(in crate::recorder) fn is_in_signal_handler() -> bool {
    type Visit = extern "C" fn(*mut c_void, &mut Search) -> c_int;
    #[repr(C)]
    struct Search {
        frames_left: u32,
        interrupted: c_int,
    }
    unsafe extern "C" {
        fn _Unwind_Backtrace(visit: Visit, search: &mut Search) -> c_int;
        fn _Unwind_GetIPInfo(frame: *mut c_void, interrupted: &mut c_int) -> usize;
    }
    extern "C" fn visit(frame: *mut c_void, search: &mut Search) -> c_int {
        // SAFETY: the frame is the unwinder's, and lasts through this call.
        unsafe { _Unwind_GetIPInfo(frame, &mut search.interrupted) };
        search.frames_left -= 1;
        (search.interrupted != 0 || search.frames_left == 0).into()
    }
    let mut search = Search { frames_left: 64, interrupted: 0 };
    // SAFETY: `visit` takes the argument for what it is.
    unsafe { _Unwind_Backtrace(visit, &mut search) };
    search.interrupted != 0
}

/// Innermost first, and more than are kept if the stack is too deep. The thread must be busy.
pub(in crate::recorder) fn return_addresses() -> Vec<usize> {
    let mut frames = Vec::with_capacity(120);
    let collect = |frame: &backtrace::Frame| {
        if !frame.ip().is_null() {
            frames.push(frame.ip().addr());
        }
        frames.len() <= MOST_FRAMES + SPARE_FRAMES
    };
    // SAFETY: on Linux this is `_Unwind_Backtrace`, which is thread-safe. The synchronised form
    // takes a lock that the program holds while it takes a backtrace of its own.
    unsafe { backtrace::trace_unsynchronized(collect) };
    frames
}
