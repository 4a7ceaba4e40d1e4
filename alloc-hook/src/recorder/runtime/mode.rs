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
/// The preload library records, and is told of each request. Never changes once decided.
const FORWARDING: u32 = 16;
/// That library counts the calls of `malloc`, so it need not be told of the requests that go there,
/// and their blocks carry no trailer. Never changes once decided.
const MALLOC_IS_COUNTED: u32 = 32;
/// This is a forked child, whose own recording has yet to start.
const FORKED: u32 = 64;
/// That library may want a request to fail.
const LIBRARY_REFUSES: u32 = 128;
const INJECTING: u32 = 256;
const LIMITED: u32 = 512;
/// The bits from here up count the open trackers.
const ONE_TRACKER: u32 = 1024;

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

/// How a program's copy of the crate works with the preload library.
#[derive(Clone, Copy)]
pub enum Forwarding {
    /// It leaves `malloc` to the library, and reports the requests to any other allocator.
    BesideMalloc,
    /// It reports every request.
    Everything,
    /// It also asks about each first. Only the program's own std knows whether a panic is
    /// unwinding, when nothing may fail.
    AskingFirst,
}

/// Like [`decide`], in a process that the preload library records.
pub fn decide_to_forward(how: Forwarding) -> bool {
    let mode = match how {
        Forwarding::BesideMalloc => TRAILERS | FORWARDING | MALLOC_IS_COUNTED,
        Forwarding::Everything => TRAILERS | FORWARDING,
        Forwarding::AskingFirst => TRAILERS | FORWARDING | LIBRARY_REFUSES,
    };
    MODE.compare_exchange(UNDECIDED, mode, AcqRel, Acquire).is_ok()
}

pub fn started(recording: bool) {
    MODE.fetch_xor(if recording { STARTING | RECORDING } else { STARTING }, Release);
}

/// In a new child: whether the parent's recording can go on here. If so, the mode is unsettled.
pub fn forked() -> bool {
    let fork = |mode| (mode & (RECORDING | FORKED) != 0).then_some(mode & !RECORDING | FORKED);
    MODE.fetch_update(AcqRel, Acquire, fork).is_ok()
}

/// Held by the one thread that starts a forked child's recording.
pub struct Restart(());

pub fn restart() -> Option<Restart> {
    let begin = |mode| (mode & FORKED != 0).then_some(mode ^ (FORKED | STARTING));
    MODE.fetch_update(AcqRel, Acquire, begin).ok().map(|_| Restart(()))
}

impl Restart {
    pub fn end(self, recording: bool) {
        started(recording);
    }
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

    /// Forwarding, and nothing else.
    #[inline(always)]
    pub fn only_forwards(self) -> bool {
        self.0 | MALLOC_IS_COUNTED == TRAILERS | FORWARDING | MALLOC_IS_COUNTED
    }

    /// Whether the preload library sees an allocator's requests for itself.
    #[inline(always)]
    pub fn library_sees(self, is_malloc: bool) -> bool {
        is_malloc && self.0 & MALLOC_IS_COUNTED != 0
    }

    /// Whether an allocator's blocks carry trailers.
    #[inline(always)]
    pub fn pads(self, is_malloc: bool) -> bool {
        self.has_trailers() && !self.library_sees(is_malloc)
    }

    #[inline(always)]
    pub fn is_limited(self) -> bool {
        self.0 & LIMITED != 0
    }

    /// Whether the preload library, a plan, a limit or a tracker may want a request to fail.
    #[inline(always)]
    pub fn may_refuse(self) -> bool {
        self.0 >= LIBRARY_REFUSES
    }

    #[inline(always)]
    pub fn is_tracked(self) -> bool {
        self.0 >= ONE_TRACKER
    }

    #[inline(always)]
    pub fn is_settled(self) -> bool {
        self.0 & (UNDECIDED | STARTING | FORKED) == 0
    }

    pub fn is_undecided(self) -> bool {
        self.0 & UNDECIDED != 0
    }

    #[inline(always)]
    pub fn is_forked(self) -> bool {
        self.0 & FORKED != 0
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
