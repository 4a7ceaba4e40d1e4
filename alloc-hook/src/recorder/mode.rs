//! The one word that every allocation reads first.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// No allocation has been made, so the environment has not been read.
const UNDECIDED: u32 = 1;
/// Blocks carry a trailer. Never changes once decided.
const TRAILERS: u32 = 2;
/// One thread is setting the recorder up.
const STARTING: u32 = 4;
const RECORDING: u32 = 8;
const INJECTING: u32 = 16;
/// The bits from here up count the open watches.
const ONE_WATCH: u32 = 32;

static MODE: AtomicU32 = AtomicU32::new(UNDECIDED);

#[derive(Clone, Copy)]
pub(super) struct Mode(u32);

#[inline(always)]
pub(crate) fn passes_through() -> bool {
    MODE.load(Acquire) == 0
}

/// Recording, and nothing else.
#[inline(always)]
pub(super) fn is_plain() -> bool {
    MODE.load(Acquire) == TRAILERS | RECORDING
}

#[inline(always)]
pub(super) fn get() -> Mode {
    Mode(MODE.load(Acquire))
}

/// Fixes the mode for good. True for the one caller that must now start the recorder.
pub(super) fn decide(record: bool) -> bool {
    let mode = if record { TRAILERS | STARTING } else { 0 };
    MODE.compare_exchange(UNDECIDED, mode, AcqRel, Acquire).is_ok() && record
}

pub(super) fn started(recording: bool) {
    MODE.fetch_xor(if recording { STARTING | RECORDING } else { STARTING }, Release);
}

/// Stops recording. True if it was on.
pub(super) fn stop() -> bool {
    Mode(MODE.fetch_and(!RECORDING, AcqRel)).is_recording()
}

/// Whether our allocator is the global one, given a closure that allocates.
pub(crate) fn is_installed(allocate: fn()) -> bool {
    allocate();
    get().0 & UNDECIDED == 0
}

pub(super) fn inject() {
    MODE.fetch_or(INJECTING, AcqRel);
}

/// Only once the mode is decided.
pub(super) fn watch() {
    MODE.fetch_add(ONE_WATCH, AcqRel);
}

pub(super) fn unwatch() {
    MODE.fetch_sub(ONE_WATCH, AcqRel);
}

impl Mode {
    #[inline(always)]
    pub fn is_injecting(self) -> bool {
        self.0 & INJECTING != 0
    }

    /// Injecting, or watched.
    #[inline(always)]
    pub fn may_refuse(self) -> bool {
        self.0 >= INJECTING
    }

    #[inline(always)]
    pub fn is_watched(self) -> bool {
        self.0 >= ONE_WATCH
    }

    #[inline(always)]
    pub fn is_settled(self) -> bool {
        self.0 & (UNDECIDED | STARTING) == 0
    }

    pub fn is_starting(self) -> bool {
        self.0 & STARTING != 0
    }

    #[inline(always)]
    pub fn has_trailers(self) -> bool {
        self.0 & TRAILERS != 0
    }

    #[inline(always)]
    pub fn is_recording(self) -> bool {
        self.0 & RECORDING != 0
    }
}
