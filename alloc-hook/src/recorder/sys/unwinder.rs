//! The unwinder that Rust's std links: libgcc's, or LLVM's. It takes no lock that std does.

use std::ffi::{c_int, c_void};

pub struct Frame {
    pub address: usize,
    pub stack_pointer: usize,
    /// Whether a signal handler is running on top of it.
    pub is_interrupted: bool,
}

/// Says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(Frame) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: &mut c_int) -> usize;
}

/// Visits the calling thread's frames, innermost first. Does not allocate.
pub fn trace(mut visit: Visit<'_>) {
    unsafe extern "C" fn step(frame: *mut c_void, visit: *mut c_void) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: the unwinder passes a frame, and the pointer that it was given below.
        let goes_on = unsafe {
            let address = _Unwind_GetIPInfo(frame, &mut is_interrupted);
            let (stack_pointer, is_interrupted) = (_Unwind_GetCFA(frame), is_interrupted != 0);
            (*visit.cast::<Visit<'_>>())(Frame { address, stack_pointer, is_interrupted })
        };
        // Anything but zero ends the walk.
        (!goes_on).into()
    }
    // SAFETY: `visit` outlives the call.
    let mut walk = || _ = unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
    #[cfg(retry_coverage_preload)]
    let mut walk = || super::registered_frames::walking(&mut walk);
    super::loader::unwinding(&mut walk);
}

/// The return address of the call that entered the preload library.
#[cfg(retry_coverage_preload)]
pub fn caller_of_library() -> Option<usize> {
    use super::loader;

    let (ours, mut caller) = (loader::holding(loader::our_address(), |it| it.span())?, 0);
    trace(&mut |frame| {
        caller = frame.address;
        ours.contains(&caller)
    });
    Some(caller)
}

/// Whether one of the nearest callers is a signal handler.
pub fn is_in_signal_handler() -> bool {
    let (mut frames_left, mut is_found) = (64, false);
    trace(&mut |frame| {
        (frames_left, is_found) = (frames_left - 1, frame.is_interrupted);
        !is_found && frames_left > 0
    });
    is_found
}
