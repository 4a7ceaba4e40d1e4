//! Checking what was recorded against the anonymous memory that the kernel has counted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::format::journal::{Anonymous, Note, Record};
use crate::preloaded::IS_LIBRARY;
use crate::recorder::runtime::{guard, own_memory};
use crate::recorder::sys::pages;
use crate::recorder::sys::process::memory_status;

/// In a smaller process, stacks and static data can be most of the memory.
const SIZEABLE: u64 = 256 << 20;

pub struct Books {
    /// What a forked child started with, which is its parent's.
    inherited: AtomicU64,
    most: AtomicU64,
    /// The most that glibc's heap had taken from the system, with its headers, its free blocks and
    /// what is ignored. Asking is slow, so that happens only when `most` has grown by an eighth.
    most_in_heap: AtomicU64,
    asked_at: AtomicU64,
}

impl Books {
    pub const fn new() -> Self {
        let [inherited, most, most_in_heap] = [const { AtomicU64::new(0) }; _];
        Self { inherited, most, most_in_heap, asked_at: AtomicU64::new(SIZEABLE / 2) }
    }

    pub fn start_from_here(&self) {
        self.inherited.store(memory_status("RssAnon:").unwrap_or(0), Relaxed);
    }

    pub fn sample(&self) -> Option<()> {
        guard::run(|| {
            let bytes = memory_status("RssAnon:")?.saturating_sub(self.inherited.load(Relaxed));
            self.most.fetch_max(bytes, Relaxed);
            let is_due = bytes / 9 * 8 > self.asked_at.load(Relaxed);
            if IS_LIBRARY && is_due && !own_memory::avoids_malloc() {
                self.asked_at.store(bytes, Relaxed);
                self.most_in_heap.fetch_max(pages::taken_by_malloc(), Relaxed);
            }
            Some(())
        })
    }

    /// `explained` is the peak of HOST's live bytes.
    pub fn records(&self, explained: u64) -> impl Iterator<Item = Record> {
        self.sample();
        let peak = self.most.load(Relaxed);
        let note = (peak >= SIZEABLE).then(|| self.note(peak, explained)).flatten();
        [Record::Anonymous(Anonymous { peak })].into_iter().chain(note.map(Record::Note))
    }

    #[cfg(retry_coverage_preload)]
    fn note(&self, peak: u64, explained: u64) -> Option<Note> {
        // Mappings are not recorded in an experiment, and not counted in a signal handler.
        if crate::recorder::runtime::mode::get().may_refuse() || own_memory::avoids_malloc() {
            return None;
        }
        let known = explained.saturating_add(self.most_in_heap.load(Relaxed));
        super::suspects::SUSPECTS.note((known < peak / 2).then(|| peak - known))
    }

    /// A linked recorder sees only Rust's heap.
    #[cfg(not(retry_coverage_preload))]
    fn note(&self, _peak: u64, _explained: u64) -> Option<Note> {
        None
    }
}
