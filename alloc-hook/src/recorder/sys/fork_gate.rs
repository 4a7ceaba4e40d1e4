//! Keeping a stretch of code and `fork` from overlapping.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// Neither side waits longer than this, as it may hold a lock that the other needs.
const TIMEOUT: Duration = Duration::from_millis(200);

pub struct ForkGate {
    inside: AtomicU32,
    forking: AtomicU32,
}

impl ForkGate {
    pub const fn new() -> Self {
        Self { inside: AtomicU32::new(0), forking: AtomicU32::new(0) }
    }

    /// `work` must not unwind.
    pub fn pass(&self, work: impl FnOnce()) {
        self.inside.fetch_add(1, SeqCst);
        while self.forking.load(SeqCst) != 0 {
            self.inside.fetch_sub(1, SeqCst);
            let has_opened = wait_for_zero(&self.forking);
            self.inside.fetch_add(1, SeqCst);
            if !has_opened {
                break;
            }
        }
        work();
        self.inside.fetch_sub(1, SeqCst);
    }

    /// Just before a fork.
    pub fn close(&self) {
        self.forking.fetch_add(1, SeqCst);
        wait_for_zero(&self.inside);
    }

    /// Just after it, in both processes.
    pub fn open(&self) {
        self.forking.fetch_sub(1, SeqCst);
    }
}

#[cold]
fn wait_for_zero(count: &AtomicU32) -> bool {
    let since = Instant::now();
    while count.load(SeqCst) != 0 {
        if since.elapsed() > TIMEOUT {
            return false;
        }
        std::thread::yield_now();
    }
    true
}
