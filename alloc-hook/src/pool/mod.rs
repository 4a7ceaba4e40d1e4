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
//! Whatever holds memory also holds the pool's state and allocator, so it can be dropped at any
//! time, on any thread, after its task and its pool.

mod acquire;
mod async_wait;
mod consumer;
mod grant;
mod handle;
mod load;
mod page;
mod recovery;
mod spill;
mod state;
mod task;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use async_wait::AsyncStep;
pub use consumer::Consumer;
pub use grant::Grant;
pub(crate) use handle::TaskHandle;
pub use load::{Load, LoadControl};
pub use page::{HostPages, Page, PageAllocator};
pub use task::{Closed, Leak, Task};

use state::Shared;

/// A limit on the memory of all its tasks. Clones share it.
#[derive(Debug)]
pub struct Pool<A = HostPages> {
    shared: Arc<Shared>,
    allocator: Arc<A>,
    timeout: Duration,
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
            shared: Arc::new(Shared::new(A::KIND, limit)),
            allocator: Arc::new(allocator),
            timeout: Duration::from_secs(10),
        })
    }

    /// Sets the timeout: how long a request of a later task waits while nobody ahead of it is
    /// served. The default is 10 seconds.
    #[must_use]
    pub fn with_patience(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Starts a task: the unit that has a fair share, and that is told to roll back or to split.
    pub fn task(&self) -> Task<A> {
        Task::new(TaskHandle::open(self.shared.clone(), self.timeout), self.allocator.clone())
    }

    /// The bytes that may be granted at once.
    pub fn limit(&self) -> usize {
        self.shared.lock().limit
    }

    /// The bytes that are granted now.
    pub fn used(&self) -> usize {
        self.shared.lock().used
    }
}

impl<A> Clone for Pool<A> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            allocator: self.allocator.clone(),
            timeout: self.timeout,
        }
    }
}
