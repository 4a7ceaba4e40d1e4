//! Who holds the most, and who can spill. A grant only notes that its consumer has changed, and
//! the rankings catch up when they are read.

use std::cmp::Reverse;
use std::io;
use std::time::{Duration, Instant};

use super::slots::{Ranking, make_room};
use super::{ConsumerId, PoolState, TaskId, WaiterId, Want};
use crate::Cause;
use crate::out_of_memory::Largest;
use crate::sync::{ThreadId, current_thread};

/// How long a consumer is left alone after it freed nothing, unless its bytes change. It may have
/// been busy, or have held a page that it had not stored yet.
const REST: Duration = Duration::from_millis(200);

/// Whose consumers a request may spill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    OwnTask,
    /// Also those of tasks above their share.
    OverShare,
    /// Anybody's, since the alternative is that a task gives way.
    All,
}

#[derive(Default)]
pub struct Offers {
    pub(super) stale: Vec<ConsumerId>,
    consumers: Ranking<(Reverse<usize>, u64)>,
    /// Those with a consumer that can spill.
    tasks: Ranking<(Reverse<usize>, u64)>,
    resting: Ranking<Instant>,
    /// The spills that are running: for which task, and on which thread.
    running: Vec<(TaskId, ThreadId)>,
}

impl Offers {
    /// # Panics
    /// If memory is out. Only making a task or a consumer calls it, and those allocate anyway.
    pub(super) fn make_room(&mut self, tasks: usize, consumers: usize) {
        (make_room(&mut self.stale, consumers).and(make_room(&mut self.running, consumers)))
            .and(self.consumers.make_room(consumers).and(self.resting.make_room(consumers)))
            .and(self.tasks.make_room(tasks))
            .expect("no memory for a new task or consumer");
    }
}

impl PoolState {
    pub(super) fn rank(&mut self, consumer: ConsumerId) {
        let entry = &mut self.consumers[consumer];
        let is_offered =
            entry.held > 0 && entry.spill.is_some() && entry.in_spill == 0 && !entry.is_dry;
        let task = &mut self.tasks[entry.task];
        task.offers = task.offers + usize::from(is_offered) - usize::from(entry.is_offered);
        entry.is_offered = is_offered;
        let Offers { consumers, tasks, resting, .. } = &mut self.offers;
        consumers.set(consumer, (entry.held > 0).then_some((Reverse(entry.held), entry.age)));
        let can_spill = task.offers > 0 && task.broken_spill.is_none();
        tasks.set(entry.task, can_spill.then_some((Reverse(task.held), task.age)));
        if !entry.is_dry {
            resting.set(consumer, None);
        }
    }

    pub(super) fn rank_stale(&mut self) {
        while let Some(consumer) = self.offers.stale.pop() {
            self.consumers[consumer].is_stale = false;
            self.offer_again(consumer);
        }
    }

    fn offer_again(&mut self, consumer: ConsumerId) {
        self.consumers[consumer].is_dry = false;
        self.rank(consumer);
    }

    pub(super) fn offer_rested(&mut self, now: Instant) {
        while let Some(since) = self.offers.resting.first_key()
            && now.saturating_duration_since(since) >= REST
            && let Some(consumer) = self.offers.resting.first()
        {
            self.offer_again(consumer);
        }
    }

    /// A new request asks again those that freed nothing: all of them, or only its own task's if
    /// others are waiting too.
    pub fn offer_dry(&mut self, task: TaskId) {
        while let Some(consumer) = self.offers.resting.first().filter(|_| self.line.is_empty()) {
            self.offer_again(consumer);
        }
        for at in 0..self.offers.resting.first().map_or(0, |_| self.tasks[task].consumers.len()) {
            self.offer_again(self.tasks[task].consumers[at]);
        }
    }

    pub fn largest(&mut self) -> Largest {
        self.rank_stale();
        let named = |id: ConsumerId| (self.consumers[id].name.clone(), self.consumers[id].held);
        self.offers.consumers.first_three().map(|consumer| consumer.map(named))
    }

    /// The largest consumer that can spill, of the asking task or of the largest task in reach.
    pub fn next_to_spill(&mut self, asking: TaskId, reach: Reach) -> Option<ConsumerId> {
        self.rank_stale();
        let own = &self.tasks[asking];
        let sharing = self.sums.active + usize::from(own.held == 0 && own.waiters.is_empty());
        let other = self.offers.tasks.first().filter(|&task| match reach {
            Reach::OwnTask => false,
            Reach::OverShare => self.tasks[task].held > self.limit / sharing,
            Reach::All => true,
        });
        let tasks = other.into_iter().chain([asking]).map(|task| &self.tasks[task]);
        (tasks.filter(|task| task.offers > 0).flat_map(|task| &task.consumers).copied())
            .filter(|&consumer| self.consumers[consumer].is_offered)
            .max_by_key(|&id| (self.consumers[id].held, Reverse(self.consumers[id].age)))
    }

    /// Whose consumers a waiter has to spill now. Only the head of the line does.
    pub fn must_spill(&mut self, waiter: WaiterId) -> Option<Reach> {
        let Want { task, least, booking, .. } = self.line.waiters[waiter].want;
        let reach = if self.is_deadlocked() { Reach::All } else { Reach::OverShare };
        let is_due = self.line.head() == Some(waiter)
            && self.free() < self.need(task, least)
            && booking.is_none_or(|(consumer, _)| self.consumers[consumer].in_spill == 0);
        (is_due && self.next_to_spill(task, reach).is_some()).then_some(reach)
    }

    pub fn begin_spill(&mut self, task: TaskId, asking: Option<ConsumerId>, spilled: ConsumerId) {
        let by = (task, current_thread().id());
        self.offers.running.push(by);
        self.consumers[spilled].spilled_by = Some(by);
        for consumer in asking.into_iter().chain([spilled]) {
            self.consumers[consumer].in_spill += 1;
            self.rank(consumer);
        }
    }

    pub fn end_spill(&mut self, asking: Option<ConsumerId>, spilled: ConsumerId, is_dry: bool) {
        let by = self.consumers[spilled].spilled_by.take();
        if let Some(at) = self.offers.running.iter().position(|&it| Some(it) == by) {
            self.offers.running.swap_remove(at);
        }
        self.rank_stale();
        if is_dry && self.consumers[spilled].held > 0 {
            self.consumers[spilled].is_dry = true;
            self.offers.resting.set(spilled, Some(Instant::now()));
        }
        for consumer in asking.into_iter().chain([spilled]) {
            self.consumers[consumer].in_spill -= 1;
            self.rank(consumer);
        }
        self.serve();
    }

    /// Keeps a spill's error for its owner, whose consumers no other task spills until it is told.
    /// Drop the result outside the lock.
    pub fn break_spill(&mut self, spilled: ConsumerId, error: io::Error) -> Option<io::Error> {
        let owner = self.consumers[spilled].task;
        let earlier = self.tasks[owner].broken_spill.replace(error);
        self.end_waits(owner, None, Cause::SpillFailed);
        earlier
    }

    pub fn take_broken_spill(&mut self, task: TaskId) -> Option<io::Error> {
        let error = self.tasks[task].broken_spill.take()?;
        if let Some(&consumer) = self.tasks[task].consumers.first() {
            self.rank(consumer);
            self.serve();
        }
        Some(error)
    }

    pub(super) fn is_spilling(&self) -> bool {
        !self.offers.running.is_empty()
    }

    pub(super) fn is_spilling_for(&self, task: TaskId) -> bool {
        self.offers.running.iter().any(|&(asking, _)| asking == task)
    }

    pub(super) fn has_consumer_in_spill(&self, task: TaskId) -> bool {
        let mut consumers = self.tasks[task].consumers.iter();
        self.is_spilling() && consumers.any(|&consumer| self.consumers[consumer].in_spill > 0)
    }

    /// Whether a request of `consumer`, on this thread, may come from inside a spill. It must
    /// then not spill or recover, or it could recurse.
    pub fn is_nested(&self, consumer: ConsumerId) -> bool {
        self.consumers[consumer].in_spill > 0 || self.spills_on_this_thread()
    }

    /// Whether a nested request is more likely the consumer's own work, which another task's
    /// spill has interrupted. Refusing it would use up its attempts while memory is being freed.
    pub fn is_interrupted(&self, consumer: ConsumerId) -> bool {
        let entry = &self.consumers[consumer];
        entry.spilled_by.is_some_and(|(task, _)| task != entry.task)
            && !self.spills_on_this_thread()
    }

    pub fn spills_on_this_thread(&self) -> bool {
        self.is_spilling() && {
            let this = current_thread().id();
            self.offers.running.iter().any(|&(_, thread)| thread == this)
        }
    }
}
