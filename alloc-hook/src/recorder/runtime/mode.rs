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
/// The preload library records, and is told of each request. Never changes once decided. Without
/// trailers, the library is lent, and it serves each request too.
const FORWARDING: u32 = 16;
const INJECTING: u32 = 32;
const LIMITED: u32 = 64;
/// The bits from here up count the open trackers.
const ONE_TRACKER: u32 = 128;

/// Decided by the first allocation. Afterwards recording can stop, and trackers come and go. It
/// takes no lock.
static MODE: AtomicU32 = AtomicU32::new(UNDECIDED);

#[derive(Clone, Copy)]
pub struct Mode(u32);

#[inline(always)]
pub fn passes_through() -> bool {
    MODE.load(Acquire) == 0
}

/// `None` if requests pass straight through.
#[inline(always)]
pub fn mode_unless_off() -> Option<Mode> {
    match MODE.load(Acquire) {
        0 => None,
        mode => Some(Mode(mode)),
    }
}

#[inline(always)]
pub fn get() -> Mode {
    Mode(MODE.load(Acquire))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Nothing,
    Everything,
    /// The program's blocks must stay as they are, so only what it reports itself is recorded.
    NoTrailers,
}

/// Fixes the mode for good. True for the one caller that must now start the recorder.
pub fn decide(wanted: Wanted) -> bool {
    let mode = match wanted {
        Wanted::Nothing => 0,
        Wanted::Everything => TRAILERS | STARTING,
        Wanted::NoTrailers => STARTING,
    };
    MODE.compare_exchange(UNDECIDED, mode, AcqRel, Acquire).is_ok() && mode != 0
}

/// Like [`decide`], in a process that the preload library records.
pub fn decide_to_forward() -> bool {
    MODE.compare_exchange(UNDECIDED, TRAILERS | FORWARDING, AcqRel, Acquire).is_ok()
}

/// Like [`decide`], in a process that has borrowed the library.
pub fn decide_to_borrow() -> bool {
    MODE.compare_exchange(UNDECIDED, FORWARDING, AcqRel, Acquire).is_ok()
}

/// In the library, which found nothing to do as it was loaded, and has served no request.
#[cfg(retry_coverage_preload)]
pub fn reopen() {
    _ = MODE.compare_exchange(0, UNDECIDED, AcqRel, Acquire);
}

pub fn started(recording: bool) {
    MODE.fetch_xor(if recording { STARTING | RECORDING } else { STARTING }, Release);
}

/// Stops recording. True if it was on.
pub fn stop() -> bool {
    Mode(MODE.fetch_and(!RECORDING, AcqRel)).is_recording()
}

/// Whether our allocator is the global one, given a closure that allocates.
pub fn is_installed(allocate: fn()) -> bool {
    allocate();
    !get().is_undecided()
}

pub fn inject() {
    MODE.fetch_or(INJECTING, AcqRel);
}

pub fn limit() {
    MODE.fetch_or(LIMITED, AcqRel);
}

/// Only once the mode is decided.
pub fn add_tracker() {
    MODE.fetch_add(ONE_TRACKER, AcqRel);
}

pub fn remove_tracker() {
    MODE.fetch_sub(ONE_TRACKER, AcqRel);
}

impl Mode {
    /// Recording, and nothing else.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0 == TRAILERS | RECORDING
    }

    #[inline(always)]
    pub fn is_injecting(self) -> bool {
        self.0 & INJECTING != 0
    }

    #[inline(always)]
    pub fn is_forwarding(self) -> bool {
        self.0 & FORWARDING != 0
    }

    #[inline(always)]
    pub fn is_borrowing(self) -> bool {
        self.0 & (FORWARDING | TRAILERS) == FORWARDING
    }

    /// Borrowing, and nothing else.
    #[inline(always)]
    pub fn only_borrows(self) -> bool {
        self.0 == FORWARDING
    }

    #[inline(always)]
    pub fn is_limited(self) -> bool {
        self.0 & LIMITED != 0
    }

    /// Forwarding, injecting, limited or tracked.
    #[inline(always)]
    pub fn may_refuse(self) -> bool {
        self.0 >= FORWARDING
    }

    #[inline(always)]
    pub fn is_tracked(self) -> bool {
        self.0 >= ONE_TRACKER
    }

    #[inline(always)]
    pub fn is_settled(self) -> bool {
        self.0 & (UNDECIDED | STARTING) == 0
    }

    pub fn is_undecided(self) -> bool {
        self.0 & UNDECIDED != 0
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
