//! Choosing a consumer to spill, running its callback, and measuring what that freed.

use std::cmp::Reverse;
use std::io;

use super::account::Account;
use super::books::{Books, Id, Locked};
use crate::sync::current_thread;

/// The most spills for one request, since consumers may refill as fast.
pub(super) const MOST_SPILLS: u32 = 64;

/// Whose consumers a request may spill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    OwnTask,
    /// Also those of tasks above their share.
    Greedy,
}

/// Marks the two consumers of a spill for as long as it runs, even if it panics.
struct Spilling<'a> {
    account: &'a Account,
    spilled: Id,
    asking: Option<Id>,
}

impl Spilling<'_> {
    fn mark(&self, books: &mut Books, step: isize) {
        let spilling = &mut books.task(self.account.id).spilling;
        *spilling = spilling.wrapping_add_signed(step);
        if let Some(book) = books.consumers.get_mut(&self.spilled) {
            book.spilled_by = (step > 0).then(|| (self.account.id, current_thread().id()));
        }
        for consumer in self.asking.into_iter().chain([self.spilled]) {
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

impl Books {
    /// Whether a request of `consumer`, on this thread, may come from inside a spill. It must
    /// then not spill or recover, or it could recurse.
    pub fn is_nested(&self, consumer: Id) -> bool {
        self.consumers[&consumer].in_spill > 0 || self.spills_on_this_thread()
    }

    /// Whether a nested request is more likely the consumer's own work, which another task's
    /// spill has interrupted. Refusing it would use up its attempts while memory is being freed.
    pub fn is_interrupted(&self, consumer: Id) -> bool {
        let book = &self.consumers[&consumer];
        book.spilled_by.is_some_and(|(task, _)| task != book.task) && !self.spills_on_this_thread()
    }

    fn spills_on_this_thread(&self) -> bool {
        let mut spills = self.consumers.values().filter_map(|book| book.spilled_by);
        spills.any(|(_, thread)| thread == current_thread().id())
    }
}

impl Account {
    /// The largest consumer that could spill, after the first `passed` of them.
    pub(super) fn next_to_spill(&self, books: &Books, reach: Reach, passed: usize) -> Option<Id> {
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
            let spilling = Spilling { account: self, spilled: id, asking };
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
