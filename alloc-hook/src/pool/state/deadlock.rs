//! Seeing that no wait can end, and choosing the task that gives way.

use std::cmp::Reverse;

use super::line::Precedence;
use super::{PoolState, TaskId, WaiterId, Want};
use crate::Cause;

impl PoolState {
    /// Whether every task that could release memory is waiting, or seems to be idle.
    pub(super) fn is_deadlocked(&self) -> bool {
        self.sums.running <= self.crowd.idle && self.sums.claimed == 0 && !self.is_spilling()
    }

    /// Whether the request could not fit even if every waiting task gave way.
    pub(super) fn waits_for_idle_tasks(&mut self, waiter: WaiterId) -> bool {
        let Want { task, least, .. } = self.line.waiters[waiter].want;
        let need = self.tasks[task].held.saturating_add(self.need(task, least));
        let idle = self.crowd.idle.min(self.sums.running);
        idle > 0
            && need > self.limit - idle
            && !self.is_spilling()
            && self.must_spill(waiter).is_none()
    }

    /// Tells a task that would not fit even alone to roll back, and the next time to split.
    pub fn refuse_hopeless(&mut self, task: TaskId, least: usize) -> Option<Cause> {
        let need = self.tasks[task].held.saturating_add(least);
        (need > self.limit && !self.has_consumer_in_spill(task)).then(|| {
            let stuck = &mut self.tasks[task].step.rolled_back_at;
            *stuck = stuck.is_none().then_some(need);
            if stuck.is_some() { Cause::RollBack } else { Cause::Split }
        })
    }

    /// A task that holds nothing has nothing to give up, and its turn will come.
    pub(super) fn rank_holder(&mut self, waiter: WaiterId) {
        let Some(Want { task: id, least, booking, .. }) = self.line.waiting(waiter) else { return };
        let task = &self.tasks[id];
        let (need, task_age) = (Reverse(task.held.saturating_add(least)), Reverse(task.age));
        let precedence = match (booking, task.can_roll_back()) {
            (None, _) => Precedence::Future { need },
            (_, false) => Precedence::RolledBack { need, task_age },
            _ if task.step.is_senior() => Precedence::Senior { ticket: Reverse(task.step.ticket) },
            _ => Precedence::Junior { task_age },
        };
        let (is_holder, need) = (task.held > 0, self.need(id, least));
        self.line.victims.set(waiter, is_holder.then_some(precedence));
        self.line.holders.set(waiter, is_holder.then_some(need));
    }

    /// Idle tasks may yet release. So beside them a step gives way only if that can get the head
    /// through, and none is told to split.
    fn is_worth_a_rollback(&self, head: WaiterId, victim: WaiterId) -> bool {
        let [head, victim] = [head, victim].map(|waiter| self.line.waiters[waiter].want);
        victim.task != head.task
            && self.tasks[victim.task].step.is_under_way()
            && self.tasks[victim.task].can_roll_back()
            && self.tasks[head.task].held + head.least <= self.limit - self.sums.running
    }

    /// Lets a request go that fits, or else tells a holder to give way. False if it could do neither.
    pub(super) fn break_deadlock(&mut self, head: WaiterId) -> bool {
        let fits = |&waiter: &WaiterId| {
            let Want { task, least, .. } = self.line.waiters[waiter].want;
            self.need(task, least) <= self.free()
        };
        if let Some(waiter) = [head].into_iter().chain(self.line.holders.first()).find(fits) {
            self.admit(waiter);
            return true;
        }
        // A task's other thread may have taken memory since this one began to wait.
        if self.line.victims.first().is_none() && self.sums.running == 0 {
            (0..self.line.waiters.end()).for_each(|slot| self.rank_holder(slot));
        }
        let Some(victim) = self.line.victims.first() else { return false };
        let Want { task, least, booking, .. } = self.line.waiters[victim].want;
        let (held, is_fresh) = (self.tasks[task].held, self.tasks[task].can_roll_back());
        if held == 0 {
            self.rank_holder(victim);
        } else if self.sums.running > 0 && !self.is_worth_a_rollback(head, victim) {
            return false;
        } else if booking.is_none() {
            self.end_wait(victim, Err(Cause::Split));
        } else {
            self.give_way(task, is_fresh.then_some(held.saturating_add(least)));
            self.end_wait(victim, Err(if is_fresh { Cause::RollBack } else { Cause::Split }));
        }
        true
    }
}
