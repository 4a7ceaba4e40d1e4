//! A coarse timeline that goes into the journal at once, so that a killed process leaves one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::Kind;
use crate::format::journal::{Checkpoint, Record, Sample};
use crate::recorder::registry;
use crate::recorder::runtime::{guard, settings};
use crate::recorder::sys::process::memory_status;

/// After this many, only a new peak is written.
const MOST: u32 = 512;
const SMALLEST_STEP: u64 = 64 << 10;

pub struct Checkpoints {
    /// Live and reserved bytes in the last one.
    last: [AtomicU64; 2],
    highest: AtomicU64,
    count: AtomicU32,
}

impl Checkpoints {
    pub const fn new() -> Self {
        let last = [const { AtomicU64::new(0) }; 2];
        Self { last, highest: AtomicU64::new(0), count: AtomicU32::new(0) }
    }

    /// One is due when either figure has moved by a sixteenth of the peak.
    pub fn write_if_due(&self, kind: Kind, live: u64, reserved: u64) {
        let (highest, count) = (self.highest.load(Relaxed), self.count.load(Relaxed));
        let step = SMALLEST_STEP.max(highest / 16);
        let has_moved = |at: usize, now: u64| now.abs_diff(self.last[at].load(Relaxed)) > step;
        let is_due = count == 0
            || live > highest + step
            || count < MOST && (has_moved(0, live) || has_moved(1, reserved));
        if !is_due {
            return;
        }
        self.last[0].store(live, Relaxed);
        self.last[1].store(reserved, Relaxed);
        self.highest.fetch_max(live, Relaxed);
        self.count.fetch_add(1, Relaxed);
        let sample = Sample { micros: settings::micros_since_start(), live, reserved };
        let resident = guard::run(|| memory_status("VmRSS:")).unwrap_or(0);
        registry::write_if_free(&Record::Checkpoint(Checkpoint { kind, sample, resident }));
    }
}
