//! Seeing that a wait cannot end, and choosing the task that gives way.

use std::time::{Duration, Instant};

use super::books::{Books, Id, TaskBook, Waiter};
use crate::Cause;

/// The longest that a task which rolled back leaves free memory to the tasks that it made way for.
const HEAD_START: Duration = Duration::from_secs(1);

impl Books {
    /// Whether the task rolled back and could not yet get past that point. Were it to take its
    /// memory back piece by piece, the same deadlock would form again.
    pub fn is_yielding(&self, task: &TaskBook) -> bool {
        task.yields_until.is_some()
            && task.rolled_back_at.is_some_and(|need| self.free() + task.held < need)
    }

    /// Whether the task could now get as far as its last request that could not wait.
    pub fn has_room_for_missed(&self, task: &TaskBook) -> bool {
        self.free() + task.held >= task.missed
    }

    /// Whether every task that holds memory waits, in a thread or a future, and none can go on.
    pub fn is_deadlocked(&self) -> bool {
        let may_release = |(&id, task): (&Id, &TaskBook)| {
            let awaits = task.awaiting > 0 && !self.has_room_for_missed(task);
            task.spilling > 0 || task.held > 0 && !awaits && !self.waits(id)
        };
        !self.tasks.iter().any(may_release)
            && !self.waiters.iter().any(|waiter| self.can_go(waiter))
    }

    /// Tells a task that would not fit even alone to roll back, and the next time to split.
    pub fn refuse_hopeless(&mut self, id: Id, least: usize) -> Option<Cause> {
        let need = self.tasks[&id].held.saturating_add(least);
        let is_spilling = self.consumers.values().any(|book| book.task == id && book.in_spill > 0);
        (need > self.limit && !is_spilling).then(|| {
            let task = self.task(id);
            task.rolled_back_at = task.rolled_back_at.is_none().then_some(need);
            if task.rolled_back_at.is_some() { Cause::RollBack } else { Cause::Split }
        })
    }

    /// If every task that could release memory is waiting, ends one wait. True if it did.
    ///
    /// The youngest task is told to roll back. Once all have, the one that needs most is told
    /// to split.
    pub fn break_deadlock(&mut self) -> bool {
        if !self.is_deadlocked() {
            return false;
        }
        let tasks = &self.tasks;
        let held = |waiter: &Waiter| tasks[&waiter.task].held;
        let is_fresh = |waiter: &Waiter| tasks[&waiter.task].rolled_back_at.is_none();
        // A task that holds nothing has nothing to roll back, and its turn will come.
        let holders = self.waiters.iter_mut().filter(|waiter| held(waiter) > 0);
        let need = |waiter: &Waiter| held(waiter).saturating_add(waiter.least);
        let Some(victim) = holders.max_by_key(|waiter| {
            (is_fresh(waiter), if is_fresh(waiter) { 0 } else { need(waiter) }, waiter.task)
        }) else {
            let yielding = self.tasks.values_mut().filter_map(|task| task.yields_until.take());
            return yielding.count() > 0;
        };
        let (task, rolled_back_at) = (victim.task, is_fresh(victim).then(|| need(victim)));
        victim.told = Some(if rolled_back_at.is_some() { Cause::RollBack } else { Cause::Split });
        let others_wait = self.waiters.iter().any(|waiter| waiter.task != task);
        let task = self.task(task);
        task.rolled_back_at = rolled_back_at;
        task.yields_until = others_wait.then(|| Instant::now() + HEAD_START);
        true
    }
}
