//! Keeping a stretch of code and `fork` from overlapping.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// Neither side waits longer than this, as it may hold a lock that the other needs.
const TIMEOUT: Duration = Duration::from_millis(200);

thread_local! {
    /// The program's own fork handlers may allocate, and must not wait for their own fork.
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

pub struct ForkGate {
    inside: AtomicU32,
    forking: AtomicU32,
}

impl ForkGate {
    pub const fn new() -> Self {
        Self { inside: AtomicU32::new(0), forking: AtomicU32::new(0) }
    }

    /// `work` must not unwind.
    pub fn pass<T>(&self, work: impl FnOnce() -> T) -> T {
        self.inside.fetch_add(1, SeqCst);
        while self.forking.load(SeqCst) != 0 && !IS_FORKING.get() {
            self.inside.fetch_sub(1, SeqCst);
            let has_opened = wait_for_zero(&self.forking);
            self.inside.fetch_add(1, SeqCst);
            if !has_opened {
                break;
            }
        }
        let output = work();
        self.inside.fetch_sub(1, SeqCst);
        output
    }

    /// Just before a fork.
    pub fn close(&self) {
        IS_FORKING.set(true);
        self.forking.fetch_add(1, SeqCst);
        wait_for_zero(&self.inside);
    }

    /// Just after it, in the parent.
    pub fn open(&self) {
        IS_FORKING.set(false);
        self.forking.fetch_sub(1, SeqCst);
    }

    /// The child has none of the other threads that were counted.
    pub fn open_in_child(&self) {
        IS_FORKING.set(false);
        self.forking.store(0, SeqCst);
        self.inside.store(0, SeqCst);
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
