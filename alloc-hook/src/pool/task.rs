//! A task, and closing it.

use std::io;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::consumer::Consumer;
use super::handle::TaskHandle;
use super::load::{Load, Loads};
use super::page::{HostPages, PageAllocator};
use crate::{OutOfMemory, dispatch, ignore};

/// One unit of work in a pool. Dropping it [closes](Self::close) it without waiting.
#[derive(Debug)]
pub struct Task<A = HostPages> {
    pub(crate) handle: Arc<TaskHandle>,
    allocator: Arc<A>,
    loads: Arc<Loads>,
}

impl<A: PageAllocator> Task<A> {
    pub(super) fn new(handle: Arc<TaskHandle>, allocator: Arc<A>) -> Self {
        Self { handle, allocator, loads: ignore(Arc::default) }
    }

    /// A consumer that cannot spill.
    pub fn consumer(&self, name: &str) -> Consumer<A> {
        ignore(|| Consumer::new(self.handle.clone(), self.allocator.clone(), name, None))
    }

    /// A consumer that drops some of its grants and pages when `spill` is called with the bytes
    /// that are wanted. It is asked for as long as a clone of it lives.
    ///
    /// `spill` runs inside a request, of this consumer or another, on that request's thread. So
    /// make no request while you hold a lock that `spill` takes. This consumer's requests do not
    /// spill until it returns, on any thread. If `spill` hands work to another thread, that thread
    /// should ask with `try_grant` and `try_page_within`, or it may wait for the spill itself.
    ///
    /// If `spill` fails or panics in another task's request, that request carries on. This task's
    /// next request fails with [`Cause::SpillFailed`](crate::Cause::SpillFailed) and the error.
    pub fn spilling_consumer(
        &self,
        name: &str,
        spill: impl Fn(&Consumer<A>, usize) -> io::Result<()> + Send + Sync + 'static,
    ) -> Consumer<A> {
        ignore(|| {
            Consumer::new(self.handle.clone(), self.allocator.clone(), name, Some(Box::new(spill)))
        })
    }

    /// A consumer for background work, which [`close`](Self::close) cancels and waits for.
    pub fn load(&self, name: &str) -> Load<A> {
        ignore(|| Load::new(self.consumer(name), self.loads.clone()))
    }

    /// The bytes of its consumers' grants and pages.
    pub fn held(&self) -> usize {
        self.handle.shared.lock().tasks[self.handle.id].held
    }

    /// Refuses the task's requests from now on, waits up to `limit` for its loads to be dropped,
    /// and says what is still held. That stays valid, and is released whenever it is dropped.
    ///
    /// It may be called again. The first call's leaks also go into the recorder's report.
    pub fn close(&self, limit: Duration) -> Closed {
        let was_open = self.handle.shared.lock().close_task(self.handle.id);
        let running_loads = self.loads.wait(limit, Vec::is_empty);
        let broken = self.handle.shared.lock().take_broken_spill(self.handle.id);
        let spill_error = broken.map(|source| self.handle.spill_failed(0, source));
        Closed { leaked: leaks(&self.handle, was_open), running_loads, spill_error }
    }
}

fn leaks(TaskHandle { shared, id, .. }: &TaskHandle, is_news: bool) -> Vec<Leak> {
    let leaks: Vec<_> = ignore(|| {
        let state = shared.lock();
        let consumers = state.tasks[*id].consumers.iter().map(|&id| &state.consumers[id]);
        let leaks = consumers.flat_map(|consumer| {
            let held = consumer.sites.iter().filter(|(_, bytes)| *bytes > 0);
            held.map(|&(site, bytes)| Leak { consumer: consumer.name.to_string(), bytes, site })
        });
        leaks.collect()
    });
    for leak in leaks.iter().filter(|_| is_news) {
        dispatch::held_at_close(shared.kind, &leak.consumer, leak.site, leak.bytes);
    }
    leaks
}

impl<A> Drop for Task<A> {
    fn drop(&mut self) {
        let was_open = self.handle.shared.lock().close_task(self.handle.id);
        if was_open && dispatch::is_recording() {
            leaks(&self.handle, true);
        }
    }
}

/// What a task left when it was closed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Closed {
    /// By consumer and site.
    pub leaked: Vec<Leak>,
    /// Loads that had not been dropped when the time was up.
    pub running_loads: usize,
    /// A spill of this task's that failed in another task's request, if no request reported it.
    pub spill_error: Option<OutOfMemory>,
}

/// Memory that was still held when its task was closed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Leak {
    /// The consumer's name.
    pub consumer: String,
    /// What it held from this site.
    pub bytes: usize,
    /// Where the grants or pages were asked for.
    pub site: &'static Location<'static>,
}
