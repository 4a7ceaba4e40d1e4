//! The bytes of each task and consumer, and the sums that spare a request from looking at them all.

use std::collections::TryReserveError;
use std::sync::{Arc, Weak};

use super::PoolState;
use super::entries::{Alive, ConsumerId, ConsumerState, Site, Spill, TaskId, TaskState};
use super::slots::make_room;
use crate::Cause;

/// Over all tasks.
#[derive(Default)]
pub struct Sums {
    /// Those that hold memory or wait for some.
    pub active: usize,
    /// The bytes that may yet be released, because their tasks do not wait.
    pub running: usize,
    /// The bytes that running tasks have claimed and not yet taken.
    pub claimed: usize,
    /// The bytes taken by the steps that went past the head of the line.
    pub overtaken: usize,
}

impl PoolState {
    pub fn open_task(&mut self) -> TaskId {
        let age = self.next_number();
        let task = self.tasks.insert(TaskState { age, ..TaskState::default() });
        self.offers.make_room(self.tasks.end(), self.consumers.end());
        task
    }

    /// Drop the result outside the lock: it may hold a user's error.
    pub fn remove_task(&mut self, task: TaskId) -> TaskState {
        self.end_step(task);
        self.serve();
        self.tasks.remove(task)
    }

    /// Refuses the task's requests from now on. True if it was open.
    pub fn close_task(&mut self, task: TaskId) -> bool {
        let was_open = !std::mem::replace(&mut self.tasks[task].is_closed, true);
        self.end_waits(task, None, Cause::Closed);
        self.end_step(task);
        self.serve();
        was_open
    }

    pub fn open_consumer(
        &mut self,
        task: TaskId,
        name: Arc<str>,
        spill: Option<Weak<dyn Spill>>,
    ) -> ConsumerId {
        let age = self.next_number();
        let consumer = self.consumers.insert(ConsumerState {
            task,
            age,
            name,
            held: 0,
            sites: Vec::new(),
            spill,
            handle: None,
            is_dropped: false,
            is_cancelled: false,
            in_spill: 0,
            spilled_by: None,
            is_dry: false,
            is_offered: false,
            is_stale: false,
        });
        self.tasks[task].consumers.push(consumer);
        self.offers.make_room(self.tasks.end(), self.consumers.end());
        consumer
    }

    /// The consumer's callback has gone, though its grants may not have.
    pub fn forget_spill(&mut self, consumer: ConsumerId) {
        let entry = &mut self.consumers[consumer];
        if entry.spill.take().is_some() {
            self.tasks[entry.task].unspillable += entry.held;
            self.rank(consumer);
        }
    }

    /// The last clone of the consumer has gone.
    pub fn drop_consumer(&mut self, consumer: ConsumerId) -> Option<Alive> {
        self.forget_spill(consumer);
        self.consumers[consumer].is_dropped = true;
        self.keep_until_unlocked(consumer)
    }

    /// Call it last thing under the lock, after a release. It gives the handle if that is to go
    /// now, or if the unlocking has waiters to wake, while another thread may let it go.
    #[inline]
    pub fn keep_until_unlocked(&mut self, consumer: ConsumerId) -> Option<Alive> {
        let entry = &mut self.consumers[consumer];
        if entry.is_dropped && entry.held == 0 {
            return entry.handle.take();
        }
        entry.handle.as_ref().filter(|_| !self.line.rung.is_empty()).cloned()
    }

    pub fn cancel_consumer(&mut self, consumer: ConsumerId) {
        self.consumers[consumer].is_cancelled = true;
        self.end_waits(self.consumers[consumer].task, Some(consumer), Cause::Closed);
        self.serve();
    }

    pub fn remove_consumer(&mut self, consumer: ConsumerId) {
        self.rank_stale();
        let task = self.consumers.remove(consumer).task;
        self.tasks[task].consumers.retain(|&other| other != consumer);
    }

    /// The place of `site` among the consumer's.
    #[inline]
    pub fn account(&mut self, consumer: ConsumerId, site: Site) -> Result<usize, TryReserveError> {
        let sites = &mut self.consumers[consumer].sites;
        match sites.iter().position(|&(known, _)| std::ptr::eq(known, site) || known == site) {
            Some(account) => Ok(account),
            None => {
                make_room(sites, sites.len() + 1)?;
                sites.push((site, 0));
                Ok(sites.len() - 1)
            }
        }
    }

    /// The caller has seen that the bytes are free.
    #[inline]
    pub fn take(&mut self, consumer: ConsumerId, account: usize, bytes: usize) {
        // A grant of nothing never waits, so it must not count as the start of a step.
        if bytes > 0 {
            self.book(consumer, account, bytes, |task| task.step.took(task.held));
        }
    }

    #[inline]
    pub fn release(&mut self, consumer: ConsumerId, account: usize, bytes: usize) {
        let task = self.book(consumer, account, bytes.wrapping_neg(), |_| ());
        self.released(task, consumer);
        self.serve();
    }

    #[inline(always)]
    fn book(
        &mut self,
        consumer: ConsumerId,
        account: usize,
        change: usize,
        then: impl FnOnce(&mut TaskState),
    ) -> TaskId {
        let add = |bytes: &mut usize| *bytes = bytes.wrapping_add(change);
        let entry = &mut self.consumers[consumer];
        add(&mut self.used);
        add(&mut entry.held);
        add(&mut entry.sites[account].1);
        if !entry.is_stale {
            entry.is_stale = true;
            self.offers.stale.push(consumer);
        }
        let (task, can_spill) = (entry.task, entry.spill.is_some());
        self.change(task, |task| {
            add(&mut task.held);
            if !can_spill {
                add(&mut task.unspillable);
            }
            then(task);
        });
        task
    }

    /// Changes a task's bytes, its waiters or its step, and keeps the sums right.
    #[inline(always)]
    pub(super) fn change(&mut self, task: TaskId, change: impl FnOnce(&mut TaskState)) {
        let (task, crowd, sums) = (&mut self.tasks[task], &self.crowd, &mut self.sums);
        let part = |task: &TaskState| Sums {
            active: usize::from(task.held > 0 || !task.waiters.is_empty()),
            running: if task.waiters.is_empty() { task.held } else { 0 },
            claimed: crowd.claim_of(task),
            overtaken: crowd.overtaken_by(task),
        };
        let before = part(task);
        change(task);
        let after = part(task);
        sums.active = sums.active - before.active + after.active;
        sums.running = sums.running - before.running + after.running;
        sums.claimed = (sums.claimed.wrapping_sub(before.claimed)).wrapping_add(after.claimed);
        sums.overtaken = sums.overtaken - before.overtaken + after.overtaken;
    }
}
