//! Getting a grant: take it, or spill, or wait, or be told to give way.

use std::cmp::Reverse;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::account::{Account, Member};
use super::books::{Books, Id, Locked, Site, Waiter};
use super::grant::Grant;
use crate::{Cause, OutOfMemory, ignore};

/// The most spills that free something for one request, since consumers may refill as fast.
pub(super) const MOST_SPILLS: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Blocking,
    Never,
}

/// Whose consumers a request may spill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    OwnTask,
    /// Also those of tasks above their share.
    Greedy,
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
        let is_nested = books.consumer(self.id).in_spill > 0;
        let (mut spills, mut since) = (if is_nested { MOST_SPILLS } else { 0 }, None);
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
            if spills < MOST_SPILLS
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
                spills = if freed > 0 { spills + 1 } else { MOST_SPILLS };
                books = ledger.lock();
                continue;
            }
            books.task(task).yields_until.take_if(|until| *until <= Instant::now());
            if let Some(room) = books.turn(request, task, least) {
                break Ok(room.min(wanted));
            }
            if is_nested || wait == Wait::Never {
                break without_waiting(&mut books, task, least).map(|room| room.min(wanted));
            }
            if !books.waiters.iter().any(|waiter| waiter.id == request) {
                let place = books.waiters.partition_point(|waiter| waiter.id < request);
                ignore(|| {
                    books.waiters.insert(place, Waiter { id: request, task, least, told: None })
                });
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
            let yielding = books
                .task(task)
                .yields_until
                .map(|until| until.saturating_duration_since(Instant::now()));
            books = ledger.wait(books, left.min(yielding.unwrap_or(Duration::MAX)));
        };
        self.leave_queue(&mut books, request);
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
    Err(if task.missed > limit { Cause::Split } else { Cause::RollBack })
}

/// Marks the two consumers of a spill for as long as it runs, even if it panics.
struct Spilling<'a> {
    account: &'a Account,
    consumers: [Option<Id>; 2],
}

impl Spilling<'_> {
    fn mark(&self, books: &mut Books, step: isize) {
        let spilling = &mut books.task(self.account.id).spilling;
        *spilling = spilling.wrapping_add_signed(step);
        for consumer in self.consumers.into_iter().flatten() {
            if let Some(book) = books.consumers.get_mut(&consumer) {
                book.in_spill = book.in_spill.wrapping_add_signed(step);
            }
        }
    }
}

impl Drop for Spilling<'_> {
    fn drop(&mut self) {
        self.account.ledger.change(|books| self.mark(books, -1));
    }
}

impl Account {
    /// The largest consumer that could spill, after the first `passed` of them.
    fn next_to_spill(&self, books: &Books, reach: Reach, passed: usize) -> Option<Id> {
        let share = books.share(self.id);
        let candidates = books.consumers.iter().filter(|(_, book)| {
            let is_within_reach = book.task == self.id
                || reach == Reach::Greedy && books.tasks[&book.task].held > share;
            is_within_reach
                && book.held > 0
                && book.in_spill == 0
                && book.spill.as_ref().is_some_and(|spill| spill.strong_count() > 0)
        });
        let ranks = candidates.map(|(&id, book)| (Reverse(book.held), id));
        let after = |previous: Option<_>| ranks.clone().filter(|&rank| Some(rank) > previous).min();
        std::iter::successors(after(None), |&rank| after(Some(rank))).nth(passed).map(|(_, id)| id)
    }

    /// Spills consumers, largest first, until one frees something. It takes no grant.
    ///
    /// Returns the net fall in that consumer's bytes: a callback's word is not asked for.
    pub(super) fn spill(
        &self,
        asking: Option<Id>,
        reach: Reach,
        wanted: usize,
    ) -> io::Result<usize> {
        let held = |books: Locked<'_>, id| books.consumers.get(&id).map_or(0, |book| book.held);
        let mut books = self.ledger.lock();
        for passed in 0..books.consumers.len() {
            let Some(id) = self.next_to_spill(&books, reach, passed) else { break };
            let Some(consumer) =
                books.consumer(id).spill.as_ref().and_then(|spill| spill.upgrade())
            else {
                continue;
            };
            let spilling = Spilling { account: self, consumers: [Some(id), asking] };
            spilling.mark(&mut books, 1);
            let before = held(books, id);
            consumer.spill(wanted)?;
            if let freed @ 1.. = before.saturating_sub(held(self.ledger.lock(), id)) {
                return Ok(freed);
            }
            drop(spilling);
            books = self.ledger.lock();
        }
        Ok(0)
    }

    /// Spills for a step that failed outside the pool. True if that freed something.
    pub fn relieve(&self) -> bool {
        self.spill(None, Reach::OwnTask, usize::MAX).is_ok_and(|freed| freed > 0)
    }
}
