//! The process's resident memory, which includes all that the recorder cannot see.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::spans::Timeline;
use crate::format::journal::{Residency, Resident};
use crate::recorder::accounting::books::Books;
use crate::recorder::runtime::{guard, settings};
use crate::recorder::sys::process::memory_status;

/// Asking the kernel takes some microseconds, so this is the least time between two samples.
const PAUSE_MICROS: u64 = 2000;

pub struct ResidentMemory {
    timeline: Timeline<Resident>,
    next_micros: AtomicU64,
    pub books: Books,
}

impl ResidentMemory {
    pub const fn new() -> Self {
        Self { timeline: Timeline::new(), next_micros: AtomicU64::new(0), books: Books::new() }
    }

    pub fn sample_if_due(&self, micros: u64) {
        if micros >= self.next_micros.load(Relaxed) {
            self.next_micros.store(micros + PAUSE_MICROS.max(micros >> 10), Relaxed);
            self.sample();
            self.books.sample();
        }
    }

    fn sample(&self) {
        self.timeline.sample(|| {
            let bytes = guard::run(|| memory_status("VmRSS:"))?;
            Some(Resident { micros: settings::micros_since_start(), bytes })
        });
    }

    /// `None` where the kernel does not tell.
    pub fn until_now(&self) -> Option<Residency> {
        self.sample();
        let samples = self.timeline.samples();
        // The kernel's counts are approximate, so a sample can be above its mark.
        let peak = samples.iter().map(|it| it.bytes).fold(memory_status("VmHWM:")?, u64::max);
        Some(Residency { peak, samples })
    }
}
