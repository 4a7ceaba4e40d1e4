//! The wait of an async step, between attempts, for the memory that it lacked.

use std::sync::mpsc;
use std::task::Poll;
use std::time::Instant;

use super::account::Account;
use crate::{Cause, ignore};

/// Counts a task as waiting until its future is ready or dropped.
struct Awaiting<'a>(&'a Account);

impl Drop for Awaiting<'_> {
    fn drop(&mut self) {
        self.0.ledger.lock().task(self.0.id).awaiting -= 1;
    }
}

impl Account {
    /// Waits, without blocking, until the pool has what the task's last `try_` request lacked.
    /// If the patience ends first, or every task waits, its next such request is told so.
    ///
    /// std has no timers, so a thread ends the wait when the patience runs out. If there is no
    /// memory even for that, there is no wait.
    pub async fn room(&self) {
        let (since, mut timer) = (Instant::now(), None);
        self.ledger.lock().task(self.id).awaiting += 1;
        let _awaiting = Awaiting(self);
        std::future::poll_fn(|context| {
            let mut books = self.ledger.lock();
            let task = &books.tasks[&self.id];
            if task.is_closed || books.has_room_for_missed(task) {
                return Poll::Ready(());
            }
            // Blocked threads give way first: this task has rolled back already.
            while books.break_deadlock() {
                self.ledger.notify();
            }
            let is_late = since.elapsed() >= self.patience;
            if is_late || books.is_deadlocked() {
                let cause = if is_late { Cause::TimedOut } else { Cause::Split };
                books.task(self.id).wait_ended_by = Some(cause);
                return Poll::Ready(());
            }
            if !books.wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                if ignore(|| books.wakers.try_reserve(1)).is_err() {
                    return Poll::Ready(());
                }
                books.wakers.push(context.waker().clone());
            }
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
