//! A task, its background loads, and closing it.

use std::io;
use std::ops::Deref;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::account::Account;
use super::consumer::Consumer;
use super::page::{HostPages, PageAllocator};
use crate::{Retry, ignore, recorder};

/// One unit of work in a pool. Dropping it closes it without waiting.
#[derive(Debug)]
pub struct Task<A = HostPages> {
    account: Arc<Account>,
    allocator: Arc<A>,
}

impl<A: PageAllocator> Task<A> {
    pub(super) fn new(account: Arc<Account>, allocator: Arc<A>) -> Self {
        Self { account, allocator }
    }

    /// A consumer that cannot spill.
    pub fn consumer(&self, name: &str) -> Consumer<A> {
        ignore(|| Consumer::new(self.account.clone(), self.allocator.clone(), name, None))
    }

    /// A consumer that drops some of its grants and pages when `spill` is called with the bytes
    /// that are wanted. It is asked for as long as a clone of it lives.
    ///
    /// `spill` runs inside a request, of this consumer or another, on that request's thread. So
    /// make no request while you hold a lock that `spill` takes. This consumer's requests do not
    /// spill until it returns, on any thread. If `spill` hands work to another thread, that thread
    /// should ask with `try_grant` and `try_page`, or it may wait for the spill itself.
    pub fn spilling_consumer(
        &self,
        name: &str,
        spill: impl Fn(&Consumer<A>, usize) -> io::Result<()> + Send + Sync + 'static,
    ) -> Consumer<A> {
        ignore(|| {
            Consumer::new(self.account.clone(), self.allocator.clone(), name, Some(Box::new(spill)))
        })
    }

    /// A consumer for background work, which [`close`](Self::close) cancels and waits for.
    pub fn load(&self, name: &str) -> Load<A> {
        self.account.ledger.lock().task(self.account.id).loads += 1;
        Load { account: self.account.clone(), consumer: self.consumer(name) }
    }

    /// A [`Retry`] that spills this task's consumers between attempts.
    pub fn retry(&self) -> Retry<'_> {
        Retry::for_task(&self.account)
    }

    /// The bytes of its consumers' grants and pages.
    pub fn held(&self) -> usize {
        self.account.ledger.lock().task(self.account.id).held
    }

    /// Refuses the task's requests from now on, waits up to `limit` for its loads to be dropped,
    /// and says what is still held. That stays valid, and is released whenever it is dropped.
    ///
    /// It may be called again. The first call's leaks also go into the recorder's report.
    pub fn close(&self, limit: Duration) -> Closed {
        let (Account { ledger, id, .. }, since) = (&*self.account, Instant::now());
        let was_closed = cancel(&self.account);
        let mut books = ledger.lock();
        while books.task(*id).loads > 0 && since.elapsed() < limit {
            books = ledger.wait(books, limit.saturating_sub(since.elapsed()));
        }
        let consumers = books.consumers.values().filter(|consumer| consumer.task == *id);
        let leaks = consumers.flat_map(|consumer| {
            let held = consumer.sites.iter().filter(|(_, bytes)| *bytes > 0);
            held.map(|&(site, bytes)| Leak { consumer: consumer.name.to_string(), bytes, site })
        });
        let closed =
            Closed { leaked: ignore(|| leaks.collect()), running_loads: books.task(*id).loads };
        drop(books);
        for leak in closed.leaked.iter().filter(|_| !was_closed) {
            recorder::held_at_close(A::KIND, &leak.consumer, leak.site, leak.bytes);
        }
        closed
    }
}

/// True if the task was closed already.
fn cancel(account: &Account) -> bool {
    account.ledger.change(|books| std::mem::replace(&mut books.task(account.id).is_closed, true))
}

impl<A> Drop for Task<A> {
    fn drop(&mut self) {
        cancel(&self.account);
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

/// A [`Consumer`] to move into a background thread or future. Drop it when that work ends.
///
/// There is no race to lose: a request after the task is closed is refused, and a page from
/// before keeps alive all that it needs to be freed.
#[derive(Debug)]
pub struct Load<A = HostPages> {
    account: Arc<Account>,
    consumer: Consumer<A>,
}

impl<A> Load<A> {
    /// Whether the task is closed, so that the work is no longer wanted.
    pub fn is_cancelled(&self) -> bool {
        self.account.ledger.lock().task(self.account.id).is_closed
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
        self.account.ledger.change(|books| books.task(self.account.id).loads -= 1);
    }
}
