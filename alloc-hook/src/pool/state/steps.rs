//! Where a task's step begins and ends, and what is kept free for it.
//!
//! A step that gives way must not have to do so again and again, or it would use up its attempts.
//! So once one has, the pool is *crowded*: a step starts only when there is room for a whole step,
//! and it *claims* that room. One that gives way twice in spite of that is *senior*. It claims the
//! whole pool, and is the last to give way.
//!
//! The pool is not told where a blocking step ends. It takes that to be when the task is back at
//! the bytes that it started with.

use std::time::{Duration, Instant};

use super::entries::{Phase, SENIOR, Step, TaskState};
use super::{ConsumerId, PoolState, TaskId};
use crate::Cause;
use crate::ambient::Ambient;

const LEAST_GRACE: Duration = Duration::from_millis(50);
const MOST_GRACE: Duration = Duration::from_secs(1);

/// What the pool has learned of its steps.
#[derive(Default)]
pub struct Crowd {
    /// A step has given way since the line was last empty.
    pub is_crowded: bool,
    /// The most that recent steps grew by, and the longest that they took.
    growth: Option<usize>,
    time: Duration,
    /// The most that can be expected to come free, given the tasks that keep their memory.
    pub reachable: Option<usize>,
    /// The bytes that stayed with tasks which did not wait, while the line stood still for long.
    pub idle: usize,
    /// Claims of earlier eras have lapsed.
    era: u64,
    /// The strikes of the last step that made a claim.
    strikes: u32,
    /// Counts the heads that have left the line.
    round: u64,
}

impl Crowd {
    /// A task that waits leaves its claim to the others.
    #[inline]
    pub fn claim_of(&self, task: &TaskState) -> usize {
        match task.step.claim {
            Some((era, level)) if era == self.era && task.waiters.is_empty() => {
                level.saturating_sub(task.held)
            }
            _ => 0,
        }
    }

    #[inline]
    pub fn overtaken_by(&self, task: &TaskState) -> usize {
        match task.step.overtook {
            Some(round) if round == self.round => task.held.saturating_sub(task.step.base),
            _ => 0,
        }
    }
}

impl PoolState {
    /// Call it at the start of each request.
    #[inline]
    pub fn begin_request(&mut self, task: TaskId) {
        let TaskState { held, step, .. } = &mut self.tasks[task];
        if step.strikes > 0 {
            self.begin_again(task);
        } else if step.phase == Phase::Ended {
            (step.phase, step.base, step.peak) = (Phase::Starting, *held, *held);
        }
    }

    #[cold]
    fn begin_again(&mut self, id: TaskId) {
        let (step, is_retry) = (&self.tasks[id].step, Ambient::current().is_retry);
        let is_next_step = match step.phase {
            _ if step.is_async() || is_retry => false,
            Phase::Ended => true,
            Phase::Running => step.is_retry,
            Phase::Starting | Phase::GivingWay => false,
        };
        if is_next_step {
            self.end_step(id);
            self.serve();
        }
        self.crowd.is_crowded |= !is_next_step && !self.tasks[id].step.is_under_way();
        self.change(id, |TaskState { held, step, .. }| {
            if is_next_step {
                *step = Step::default();
            }
            if matches!(step.phase, Phase::Ended | Phase::GivingWay) {
                (step.phase, step.base, step.peak) = (Phase::Starting, *held, *held);
                step.is_retry = is_retry;
            }
        });
    }

    #[inline]
    pub(super) fn released(&mut self, task: TaskId, consumer: ConsumerId) {
        let TaskState { held, step, .. } = &mut self.tasks[task];
        if step.phase == Phase::Running && *held <= step.base && !step.is_async() {
            if !self.crowd.is_crowded && step.ticket == 0 {
                step.phase = Phase::Ended;
                return;
            }
            if self.consumers[consumer].in_spill > 0 {
                step.peak = step.base;
            }
            self.end_step(task);
        }
    }

    /// A step that has given way keeps its place and its strikes, since it may only have freed a
    /// temporary. Its next request tells.
    #[inline(never)]
    pub(super) fn end_step(&mut self, task: TaskId) {
        let (step, crowd) = (&self.tasks[task].step, &mut self.crowd);
        if step.phase == Phase::Running && step.peak > step.base {
            let faded = crowd.growth.map_or(0, |growth| growth - growth / 16);
            crowd.growth = Some(faded.max(step.peak - step.base));
            if let Some(since) = step.claimed_at {
                crowd.time = since.elapsed().min(MOST_GRACE).max(crowd.time - crowd.time / 16);
            }
        }
        self.change(task, |TaskState { step, .. }| {
            (step.phase, step.claim, step.claimed_at, step.overtook) =
                (Phase::Ended, None, None, None);
            if step.strikes == 0 {
                step.ticket = 0;
            }
        });
    }

    pub(super) fn give_way(&mut self, task: TaskId, rolled_back_at: Option<usize>) {
        self.crowd.is_crowded = true;
        self.change(task, |TaskState { step, .. }| {
            (step.phase, step.claim, step.overtook) = (Phase::GivingWay, None, None);
            (step.strikes, step.rolled_back_at) = (step.strikes.saturating_add(1), rolled_back_at);
        });
    }

    /// An async retry loop begins. True if its step has to wait its turn.
    pub fn begin_loop(&mut self, task: TaskId) -> bool {
        let is_outermost = !self.tasks[task].step.is_async();
        self.tasks[task].step.loops += 1;
        self.begin_request(task);
        is_outermost && (self.crowd.is_crowded || !self.line.is_empty())
    }

    pub fn end_loop(&mut self, task: TaskId) {
        self.tasks[task].step.loops -= 1;
        if !self.tasks[task].step.is_async() {
            self.end_step(task);
            self.tasks[task].step = Step::default();
            self.serve();
        }
    }

    /// Refuses a request that cannot wait.
    pub fn miss(&mut self, consumer: ConsumerId, least: usize) -> Cause {
        let TaskState { held, step, .. } = &mut self.tasks[self.consumers[consumer].task];
        (step.missed, step.missed_by) = (held.saturating_add(least), Some(consumer));
        let cause = if step.missed > self.limit { Cause::Split } else { Cause::RollBack };
        self.crowd.is_crowded |= step.is_async() && cause == Cause::RollBack;
        step.wait_ended_by.take().unwrap_or(cause)
    }

    /// An async attempt has failed. Gives the bytes that it lacked, if waiting could bring them.
    pub fn after_miss(&mut self, task: TaskId) -> Option<usize> {
        let Step { missed, missed_by, .. } = self.tasks[task].step;
        let is_cancelled =
            |consumer| self.consumers.get(consumer).is_some_and(|it| it.is_cancelled);
        ((1..=self.limit).contains(&missed) && !missed_by.is_some_and(is_cancelled))
            .then_some(())?;
        self.give_way(task, Some(missed));
        self.begin_request(task);
        Some(missed.saturating_sub(self.tasks[task].held))
    }

    /// The free bytes that no other task has claimed.
    #[inline]
    pub fn room_for(&self, task: TaskId) -> usize {
        let own = self.crowd.claim_of(&self.tasks[task]);
        self.free().saturating_sub(self.sums.claimed.wrapping_sub(own)).max(own.min(self.free()))
    }

    /// The bytes that a request may take without a place in the line.
    #[inline]
    pub fn room_at_once(&self, task: TaskId) -> usize {
        match self.line.is_empty() {
            true if !self.crowd.is_crowded => self.free(),
            true if self.tasks[task].step.is_under_way() => self.room_for(task),
            _ => self.crowd.claim_of(&self.tasks[task]).min(self.free()),
        }
    }

    /// The bytes that a request needs if its step is to get further than last time.
    pub(super) fn need(&self, task: TaskId, least: usize) -> usize {
        let TaskState { held, step, .. } = &self.tasks[task];
        let level = step.rolled_back_at.filter(|&it| it <= self.limit && !step.is_under_way());
        least.max(level.unwrap_or(0).saturating_sub(*held))
    }

    /// The room that a request waits for.
    pub(super) fn room_wanted(&self, task: TaskId, least: usize) -> usize {
        let TaskState { held, step, .. } = &self.tasks[task];
        if !self.crowd.is_crowded || step.is_under_way() {
            return least;
        }
        let growth = self.crowd.growth.filter(|_| !step.is_senior());
        let reachable = self.crowd.reachable.filter(|_| step.strikes <= SENIOR);
        let hoped = growth.into_iter().chain(reachable).fold(self.limit - held, usize::min);
        hoped.max(self.need(task, least))
    }

    /// Keeps room for a step that starts now.
    pub(super) fn claim(&mut self, task: TaskId, least: usize, now: Instant) {
        let TaskState { held, step, .. } = &self.tasks[task];
        if self.crowd.is_crowded && !step.is_under_way() {
            let room = self.room_wanted(task, least);
            let level = if step.is_senior() { self.limit } else { held.saturating_add(room) };
            self.crowd.strikes = step.strikes;
            let era = self.crowd.era;
            self.change(task, |TaskState { step, .. }| {
                (step.claim, step.claimed_at) = (Some((era, level)), Some(now));
            });
        }
    }

    /// How long a line that stands still waits for room that the head does not strictly need.
    pub(super) fn grace(&self, head: TaskId) -> Duration {
        let strikes = self.tasks[head].step.strikes.max(self.crowd.strikes).min(4);
        (LEAST_GRACE * 4_u32.pow(strikes)).max(self.least_grace())
    }

    pub(super) fn least_grace(&self) -> Duration {
        LEAST_GRACE.max(2 * self.crowd.time)
    }

    /// A step may have ended and kept its memory, which the pool cannot see.
    pub(super) fn let_claims_lapse(&mut self) {
        (self.sums.claimed, self.crowd.era, self.crowd.strikes) = (0, self.crowd.era + 1, 0);
    }

    pub(super) fn overtake(&mut self, task: TaskId) {
        let round = self.crowd.round;
        self.change(task, |task| task.step.overtook = Some(round));
    }

    pub(super) fn next_round(&mut self) {
        (self.sums.overtaken, self.crowd.round) = (0, self.crowd.round + 1);
    }
}
