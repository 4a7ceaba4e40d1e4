//! An operator's view of the pool.

use std::ops::RangeInclusive;
use std::panic::Location;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use super::acquire::Wait;
use super::grant::Grant;
use super::handle::{ConsumerHandle, TaskHandle};
use super::page::{HostPages, Page, PageAllocator};
use super::recovery;
use super::state::Spill;
use crate::preloaded::Source;
use crate::{OutOfMemory, dispatch};

pub(super) type Callback<A> = Box<dyn Fn(&Consumer<A>, usize) -> io::Result<()> + Send + Sync>;

struct Inner<A> {
    handle: Arc<ConsumerHandle>,
    allocator: Arc<A>,
    spill: Option<Callback<A>>,
}

/// A named user of a task's memory. Clones are the same consumer.
///
/// A request that does not fit spills the task's consumers, and those of tasks above their share.
/// It then waits its turn, until it fits, the pool's timeout ends, or every task waits
/// and this one is told to roll back or to split. [`Cause`](crate::Cause) says which.
pub struct Consumer<A = HostPages>(Arc<Inner<A>>);

impl<A: PageAllocator> Spill for Inner<A> {
    fn spill(self: Arc<Self>, wanted: usize) -> io::Result<()> {
        let consumer = Consumer(self);
        consumer.0.spill.as_ref().map_or(Ok(()), |spill| spill(&consumer, wanted))
    }
}

impl<A> Drop for Inner<A> {
    fn drop(&mut self) {
        let _alive = self.handle.shared().lock().drop_consumer(self.handle.id);
    }
}

impl<A> Consumer<A> {
    pub(super) fn handle(&self) -> &Arc<ConsumerHandle> {
        &self.0.handle
    }
}

impl<A: PageAllocator> Consumer<A> {
    pub(super) fn new(
        task: Arc<TaskHandle>,
        allocator: Arc<A>,
        name: &str,
        spill: Option<Callback<A>>,
    ) -> Self {
        Self(Arc::new_cyclic(|this: &Weak<Inner<A>>| {
            let this = spill.is_some().then(|| this.clone() as Weak<dyn Spill>);
            Inner { handle: ConsumerHandle::open(task, name, this), allocator, spill }
        }))
    }

    /// Sets `bytes` aside for memory that the consumer allocates itself.
    #[track_caller]
    #[inline]
    pub fn grant(&self, bytes: usize) -> Result<Grant, OutOfMemory> {
        self.acquire(bytes..=bytes, Wait::Blocking)
    }

    /// Like [`grant`](Self::grant), but never waits for other tasks. For async code.
    #[track_caller]
    pub fn try_grant(&self, bytes: usize) -> Result<Grant, OutOfMemory> {
        self.acquire(bytes..=bytes, Wait::Never)
    }

    /// A page of exactly `bytes`.
    #[track_caller]
    pub fn page(&self, bytes: usize) -> Result<Page<A>, OutOfMemory> {
        self.page_within(bytes..=bytes)
    }

    /// A page as large as pool and allocator allow, within `sizes`.
    ///
    /// If the allocator fails, this spills the task's consumers and tries the same size again
    /// for as long as that frees something. It then tries the size of the pool's free tail, of
    /// what was freed, and the least size, and then returns the allocator's error.
    #[track_caller]
    pub fn page_within(&self, sizes: RangeInclusive<usize>) -> Result<Page<A>, OutOfMemory> {
        self.make_page(sizes, Wait::Blocking)
    }

    /// Like [`page`](Self::page), but never waits for other tasks. For async code.
    #[track_caller]
    pub fn try_page_exact(&self, bytes: usize) -> Result<Page<A>, OutOfMemory> {
        self.try_page_within(bytes..=bytes)
    }

    /// Like [`page_within`](Self::page_within), but never waits for other tasks. For async code.
    #[track_caller]
    pub fn try_page_within(&self, sizes: RangeInclusive<usize>) -> Result<Page<A>, OutOfMemory> {
        self.make_page(sizes, Wait::Never)
    }

    /// The same as [`try_page_within`](Self::try_page_within).
    #[track_caller]
    pub fn try_page(&self, sizes: RangeInclusive<usize>) -> Result<Page<A>, OutOfMemory> {
        self.try_page_within(sizes)
    }

    /// The bytes of its grants and pages.
    pub fn held(&self) -> usize {
        self.0.handle.shared().lock().consumers[self.0.handle.id].held
    }

    #[track_caller]
    #[inline(always)]
    fn acquire(&self, sizes: RangeInclusive<usize>, wait: Wait) -> Result<Grant, OutOfMemory> {
        let least = *sizes.start();
        dispatch::check(Source::Pool, A::KIND, least)?;
        self.0.handle.acquire((least, least.max(*sizes.end())), wait, Location::caller())
    }

    #[track_caller]
    fn make_page(&self, sizes: RangeInclusive<usize>, wait: Wait) -> Result<Page<A>, OutOfMemory> {
        let least = *sizes.start();
        recovery::make_page(&self.0.handle, &self.0.allocator, self.acquire(sizes, wait)?, least)
    }
}

impl<A> Clone for Consumer<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A> fmt::Debug for Consumer<A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Consumer").field(&self.0.handle.name).finish()
    }
}
