//! A memory limit that tasks share, with consumers that spill and pages that release on drop.
//!
//! ```
//! use retry_coverage::pool::Pool;
//! use std::sync::{Arc, Mutex};
//!
//! let pool = Pool::new(1 << 20);
//! let task = pool.task();
//! let pages = Arc::new(Mutex::new(Vec::new()));
//! let spilled = pages.clone();
//! let sorter = task.spilling_consumer("sorter", move |_, _wanted| {
//!     spilled.lock().unwrap().clear(); // after writing them to disk
//!     Ok(())
//! });
//! for _ in 0..100 {
//!     // Not under the lock: a request may spill.
//!     let page = retry_coverage::with_retry(|| sorter.page(64 << 10))?;
//!     pages.lock().unwrap().push(page);
//! }
//! assert!(pool.used() <= 1 << 20);
//! # Ok::<(), retry_coverage::OutOfMemory>(())
//! ```
//!
//! Whatever holds memory also holds the pool's books and allocator, so it can be dropped at any
//! time, on any thread, after its task and its pool.

mod account;
mod acquire;
mod books;
mod consumer;
mod deadlock;
mod grant;
mod page;
mod recovery;
mod room;
mod spill;
mod task;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use account::Account;
pub use consumer::Consumer;
pub use grant::Grant;
pub use page::{HostPages, Page, PageAllocator};
pub use task::{Closed, Leak, Load, Task};

use books::Ledger;

/// A limit on the memory of all its tasks. Clones share it.
#[derive(Debug)]
pub struct Pool<A = HostPages> {
    ledger: Arc<Ledger>,
    allocator: Arc<A>,
    patience: Duration,
}

impl Pool {
    /// A pool of `limit` bytes, whose pages come from the global allocator.
    pub fn new(limit: usize) -> Self {
        Self::with_allocator(limit, HostPages)
    }
}

impl<A: PageAllocator> Pool<A> {
    /// A pool of `limit` bytes, whose pages come from `allocator`.
    pub fn with_allocator(limit: usize, allocator: A) -> Self {
        crate::ignore(|| Self {
            ledger: Arc::new(Ledger::new(A::KIND, limit)),
            allocator: Arc::new(allocator),
            patience: Duration::from_secs(10),
        })
    }

    /// How long a request of a later task waits for other tasks. The default is 10 seconds.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Starts a task: the unit that has a fair share, and that is told to roll back or to split.
    pub fn task(&self) -> Task<A> {
        Task::new(Account::open(self.ledger.clone(), self.patience), self.allocator.clone())
    }

    /// The bytes that may be granted at once.
    pub fn limit(&self) -> usize {
        self.ledger.lock().limit
    }

    /// The bytes that are granted now.
    pub fn used(&self) -> usize {
        self.ledger.lock().used
    }
}

impl<A> Clone for Pool<A> {
    fn clone(&self) -> Self {
        Self {
            ledger: self.ledger.clone(),
            allocator: self.allocator.clone(),
            patience: self.patience,
        }
    }
}
