//! The entries of a task and of a consumer in the books. Each stays while anything refers to it.

use std::sync::{Arc, Weak, mpsc};
use std::task::Poll;
use std::time::{Duration, Instant};

use super::books::{ConsumerBook, Id, Ledger, Spill, TaskBook};
use crate::ignore;
use crate::out_of_memory::Largest;

/// A task's entry.
#[derive(Debug)]
pub(crate) struct Account {
    pub(super) ledger: Arc<Ledger>,
    pub(super) id: Id,
    pub(super) patience: Duration,
}

impl Account {
    pub(super) fn open(ledger: Arc<Ledger>, patience: Duration) -> Arc<Self> {
        ignore(|| {
            let mut books = ledger.lock();
            let id = books.next_id();
            books.tasks.insert(id, TaskBook::default());
            drop(books);
            Arc::new(Self { ledger, id, patience })
        })
    }

    pub fn largest(&self) -> Largest {
        self.ledger.lock().largest()
    }

    /// Waits, without blocking, until the pool has what the task's last `try_` request lacked.
    ///
    /// std has no timers, so a thread ends the wait when the patience runs out. If there is no
    /// memory even for that, there is no wait.
    pub async fn room(&self) {
        let since = Instant::now();
        let mut timer = None;
        std::future::poll_fn(|context| {
            let mut books = self.ledger.lock();
            let (free, task) = (books.free(), &books.tasks[&self.id]);
            let others_hold = books.used - task.held;
            if task.is_closed
                || free >= task.missed
                || free + others_hold < task.missed
                || since.elapsed() >= self.patience
            {
                return Poll::Ready(());
            }
            ignore(|| books.wakers.push(context.waker().clone()));
            drop(books);
            timer = timer.take().or_else(|| ignore(|| self.start_timer()));
            if timer.is_some() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Dropping the sender ends the thread.
    fn start_timer(&self) -> Option<mpsc::Sender<()>> {
        let ((cancel, cancelled), ledger, patience) =
            (mpsc::channel(), self.ledger.clone(), self.patience);
        let wake = move || {
            if ignore(|| cancelled.recv_timeout(patience)) == Err(mpsc::RecvTimeoutError::Timeout) {
                ledger.change(|_| ());
            }
        };
        std::thread::Builder::new().stack_size(64 << 10).spawn(wake).ok().map(|_| cancel)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.ledger.lock().tasks.remove(&self.id);
    }
}

/// A consumer's entry. Grants refer to this, and not to the spill callback, which may own them.
#[derive(Debug)]
pub(super) struct Member {
    pub account: Arc<Account>,
    pub id: Id,
    pub name: Arc<str>,
}

impl Member {
    pub fn open(account: Arc<Account>, name: &str, spill: Option<Weak<dyn Spill>>) -> Arc<Self> {
        let name: Arc<str> = name.into();
        let mut books = account.ledger.lock();
        let id = books.next_id();
        let book = ConsumerBook {
            task: account.id,
            name: name.clone(),
            held: 0,
            sites: Vec::new(),
            spill,
            in_spill: 0,
        };
        books.consumers.insert(id, book);
        drop(books);
        Arc::new(Self { account, id, name })
    }

    pub fn ledger(&self) -> &Ledger {
        &self.account.ledger
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.ledger().lock().consumers.remove(&self.id);
    }
}
