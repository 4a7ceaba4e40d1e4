//! Background work of a task, which its owner can cancel and wait for.

use std::ops::Deref;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::consumer::Consumer;
use super::handle::ConsumerHandle;
use super::page::HostPages;
use super::state::ConsumerId;
use crate::sync::{Condvar, Mutex};

/// A task's loads that have not been dropped.
#[derive(Debug, Default)]
pub(super) struct Loads {
    running: Mutex<Vec<ConsumerId>>,
    changed: Condvar,
}

impl Loads {
    fn change(&self, change: impl FnOnce(&mut Vec<ConsumerId>)) {
        change(&mut self.running.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_all();
    }

    /// Waits up to `limit` until `is_over`. Returns zero then, or else how many loads still run.
    pub fn wait(&self, limit: Duration, is_over: impl Fn(&Vec<ConsumerId>) -> bool) -> usize {
        let since = Instant::now();
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        while !is_over(&running) {
            let left = limit.saturating_sub(since.elapsed());
            if left.is_zero() {
                return running.len();
            }
            let woken = self.changed.wait_timeout(running, left);
            running = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        0
    }
}

/// A [`Consumer`] to move into a background thread or future. Drop it when that work ends.
///
/// There is no race to lose: a request after it is cancelled is refused, and a page from
/// before keeps alive all that it needs to be freed.
#[derive(Debug)]
pub struct Load<A = HostPages> {
    consumer: Consumer<A>,
    loads: Arc<Loads>,
}

impl<A> Load<A> {
    pub(super) fn new(consumer: Consumer<A>, loads: Arc<Loads>) -> Self {
        loads.change(|running| running.push(consumer.handle().id));
        Self { consumer, loads }
    }

    /// Whether it was cancelled or its task is closed, so that the work is no longer wanted.
    pub fn is_cancelled(&self) -> bool {
        let handle = self.consumer.handle();
        handle.is_closed(&handle.shared().lock())
    }

    /// What the owner keeps when it moves the load away.
    pub fn control(&self) -> LoadControl {
        LoadControl { consumer: self.consumer.handle().clone(), loads: self.loads.clone() }
    }
}

impl<A> Deref for Load<A> {
    type Target = Consumer<A>;

    fn deref(&self) -> &Consumer<A> {
        &self.consumer
    }
}

impl<A> Drop for Load<A> {
    fn drop(&mut self) {
        self.loads.change(|running| running.retain(|&id| id != self.consumer.handle().id));
    }
}

/// Cancels one [`Load`], and waits for it. The task and its other loads carry on.
///
/// ```
/// let task = retry_coverage::pool::Pool::new(1 << 20).task();
/// let load = task.load("prefetch");
/// let control = load.control();
/// std::thread::spawn(move || while load.page(4096).is_ok() {});
/// control.cancel();
/// assert!(control.wait(std::time::Duration::from_secs(60)));
/// assert_eq!(task.held(), 0);
/// ```
#[derive(Clone, Debug)]
pub struct LoadControl {
    consumer: Arc<ConsumerHandle>,
    loads: Arc<Loads>,
}

impl LoadControl {
    /// Ends the load's wait for memory, and refuses its requests with
    /// [`Cause::Closed`](crate::Cause::Closed) from now on. It does not block.
    pub fn cancel(&self) {
        self.consumer.shared().lock().cancel_consumer(self.consumer.id);
    }

    /// Waits up to `limit` for the load to be dropped. True if it has been.
    #[must_use = "the load may still be running"]
    pub fn wait(&self, limit: Duration) -> bool {
        self.loads.wait(limit, |running| !running.contains(&self.consumer.id)) == 0
    }
}
