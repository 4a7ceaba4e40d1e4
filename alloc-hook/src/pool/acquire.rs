//! Getting a grant: take it, or spill, or wait, or be told to give way.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::account::Member;
use super::books::{Books, Id, Site, Waiter};
use super::grant::Grant;
use super::spill::{MOST_SPILLS, Reach};
use crate::{Cause, OutOfMemory, ignore};

/// How long a waiting request leaves consumers alone after they freed nothing. One may have been
/// busy, or have held a page that it had not stored yet.
const SPILL_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Blocking,
    Never,
}

impl Member {
    pub fn error(&self, books: &Books, bytes: usize, cause: Cause) -> OutOfMemory {
        let mut error = OutOfMemory::new(self.ledger().kind, bytes).because(cause);
        error.largest = books.largest();
        error
    }

    pub fn spill_failed(&self, bytes: usize, source: io::Error) -> OutOfMemory {
        self.error(&self.ledger().lock(), bytes, Cause::SpillFailed).with_source(source)
    }

    /// As much of `sizes` as spilling makes room for. It waits only for the least.
    pub fn acquire(
        self: &Arc<Self>,
        sizes: RangeInclusive<usize>,
        wait: Wait,
        site: Site,
    ) -> Result<Grant, OutOfMemory> {
        let (least, task, ledger) = (*sizes.start(), self.account.id, self.ledger());
        let mut books = ledger.lock();
        let (request, wanted) = (books.next_id(), books.limit.min(*sizes.end()));
        let (mut spills, mut since, mut paused_until) = (0, None, None);
        let outcome = loop {
            if books.task(task).is_closed {
                break Err(Cause::Closed);
            } else if least > books.limit {
                break Err(Cause::TooLarge);
            } else if let Some(told) = books
                .waiters
                .iter()
                .find(|waiter| waiter.id == request)
                .and_then(|waiter| waiter.told)
            {
                break Err(told);
            }
            let is_nested = books.is_nested(self.id);
            paused_until.take_if(|until| *until <= Instant::now());
            if !is_nested
                && spills < MOST_SPILLS
                && paused_until.is_none()
                && books.is_short(task, wanted)
                && self.account.next_to_spill(&books, Reach::Greedy, 0).is_some()
            {
                // A request that spills is not waiting: it may yet free memory.
                self.leave_queue(&mut books, request);
                let lacking = wanted.saturating_sub(books.free()).max(1);
                drop(books);
                let freed = self
                    .account
                    .spill(Some(self.id), Reach::Greedy, lacking)
                    .map_err(|error| self.spill_failed(least, error))?;
                spills += 1;
                paused_until = (freed == 0).then(|| Instant::now() + SPILL_PAUSE);
                books = ledger.lock();
                continue;
            }
            books.task(task).yields_until.take_if(|until| *until <= Instant::now());
            if let Some(room) = books.turn(request, task, least) {
                break Ok(room.min(wanted));
            }
            if wait == Wait::Never || is_nested && !books.is_interrupted(self.id) {
                break without_waiting(&mut books, task, least).map(|room| room.min(wanted));
            }
            if let Some(cause) = books.refuse_hopeless(task, least) {
                break Err(cause);
            }
            if !books.waiters.iter().any(|waiter| waiter.id == request) {
                let place = books.waiters.partition_point(|waiter| waiter.id < request);
                if ignore(|| books.waiters.try_reserve(1)).is_err() {
                    break Err(Cause::Allocator);
                }
                books.waiters.insert(place, Waiter { id: request, task, least, told: None });
                // The shares have changed, and with them whose turn it is. It may be this one's.
                ledger.notify();
                continue;
            }
            if books.break_deadlock() {
                ledger.notify();
                continue;
            }
            let left = self
                .account
                .patience
                .saturating_sub(since.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                break Some(books.free().min(wanted))
                    .filter(|&room| room >= least)
                    .ok_or(Cause::TimedOut);
            }
            let timers = [books.task(task).yields_until, paused_until].into_iter().flatten();
            let timers = timers.map(|until| until.saturating_duration_since(Instant::now()));
            books = ledger.wait(books, timers.fold(left, Duration::min));
        };
        self.leave_queue(&mut books, request);
        // The books grow fallibly too: this may be the very moment that HOST memory is out.
        let sites = &mut books.consumer(self.id).sites;
        let outcome = outcome.and_then(|bytes| {
            ignore(|| sites.try_reserve(1)).and(Ok(bytes)).or(Err(Cause::Allocator))
        });
        match outcome {
            Ok(bytes) => Ok(Grant::book(books, self, site, bytes)),
            Err(cause) => Err(self.error(&books, least, cause)),
        }
    }

    fn leave_queue(&self, books: &mut Books, request: Id) {
        if let Some(place) = books.waiters.iter().position(|waiter| waiter.id == request) {
            books.waiters.remove(place);
            self.ledger().notify();
        }
    }
}

/// A request that cannot wait need not wait its turn either.
fn without_waiting(books: &mut Books, task: Id, least: usize) -> Result<usize, Cause> {
    let (free, limit) = (books.free(), books.limit);
    if free >= least {
        return Ok(free);
    }
    let task = books.task(task);
    task.missed = task.held.saturating_add(least);
    let cause = if task.missed > limit { Cause::Split } else { Cause::RollBack };
    Err(task.wait_ended_by.take().unwrap_or(cause))
}
