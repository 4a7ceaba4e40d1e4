//! Whose turn it is. Memory is handed to a waiter under the lock, so only those that can go on
//! are woken.

use std::time::{Duration, Instant};

use super::line::Waiter;
use super::{PoolState, WaiterId, Want};
use crate::Cause;

/// How often time is looked at while somebody waits.
pub const TICK: Duration = Duration::from_millis(20);

/// Tasks that keep their memory while the line stands still for this long are not waited for.
const IDLE: Duration = Duration::from_secs(1);

impl PoolState {
    /// Call it after any change that may end a wait.
    #[inline]
    pub fn serve(&mut self) {
        if self.crowd.is_crowded || !self.line.is_empty() {
            self.serve_line();
        }
    }

    #[inline(never)]
    fn serve_line(&mut self) {
        self.crowd.reachable = self.crowd.reachable.map(|known| known.max(self.free()));
        while let Some(head) = self.line.head() {
            self.crowd.idle = self.crowd.idle.min(self.sums.running);
            let Want { task, least, .. } = self.line.waiters[head].want;
            if self.room_for(task) >= self.room_wanted(task, least) {
                self.admit(head);
            } else if self.must_spill(head).is_some() {
                return self.line.ring(head);
            } else if !(self.is_deadlocked() && self.break_deadlock(head)
                || !self.crowd.is_crowded && self.let_one_overtake(head))
            {
                return;
            }
        }
        if self.sums.claimed == 0 {
            self.crowd.is_crowded = false;
        }
    }

    /// The caller has seen that the waiter's least size is free.
    pub(super) fn admit(&mut self, waiter: WaiterId) {
        let (Want { task, least, most, .. }, now) =
            (self.line.waiters[waiter].want, Instant::now());
        if self.line.head() == Some(waiter) && !self.tasks[task].step.has_overtaken() {
            self.line.moved_at = Some(now);
        }
        let bytes = self.room_for(task).clamp(least, most);
        self.claim(task, least, now);
        self.end_wait(waiter, Ok(bytes));
    }

    /// A small request may go past a head that does not fit, unless it is only such requests that
    /// are in the head's way. True if one did.
    fn let_one_overtake(&mut self, head: WaiterId) -> bool {
        let Some(small) = self.line.unstruck.first().filter(|&it| it != head) else { return false };
        let [blocked, want] = [head, small].map(|waiter| &self.line.waiters[waiter]);
        let (task, least) = (want.want.task, want.want.least);
        let may_pass = self.free() + self.sums.overtaken < blocked.want.least
            && self.room_for(task) >= least
            && !self.is_spilling_for(blocked.want.task);
        if may_pass {
            self.overtake(task);
            self.admit(small);
        }
        may_pass
    }

    /// Ends the waits that only time can end. Call it every [`TICK`].
    pub fn tick(&mut self, now: Instant) {
        let Some(head) = self.line.head() else { return };
        self.offer_rested(now);
        let Want { task, least, timeout, .. } = self.line.waiters[head].want;
        let standstill = self.line.standstill(head, now);
        if standstill >= IDLE.min(timeout / 2) {
            self.crowd.idle = self.sums.running;
            // Only the head spills, and a future that is kept but not polled never would.
            let Waiter { want, alarm, .. } = &self.line.waiters[head];
            let is_deaf = want.booking.is_none() && alarm.is_none() && !self.is_spilling_for(task);
            if is_deaf && self.line.has_followers() {
                self.line.moved_at = Some(now);
                self.end_wait(head, Err(Cause::RollBack));
                return self.serve();
            }
        }
        if standstill >= self.grace(task) {
            if self.free() < least {
                self.let_claims_lapse();
                while self.let_one_overtake(head) {}
            } else if self.sums.claimed > 0 {
                self.let_claims_lapse();
                self.line.moved_at = Some(now);
            } else {
                self.crowd.reachable = Some(self.free());
                self.admit(head);
            }
        }
        if standstill >= self.least_grace() {
            while let Some(head) = self.line.head()
                && self.waits_for_idle_tasks(head)
            {
                self.time_out(head, now);
                if self.line.outcome(head).is_none() && !self.send_to_back(head, now) {
                    break;
                }
            }
        }
        let still = self.line.moved_at.map(|at| now.saturating_duration_since(at));
        if self.line.least_timeout.is_some_and(|least| still >= Some(least)) {
            (0..self.line.waiters.end()).for_each(|slot| self.time_out(slot, now));
        }
        self.serve();
    }

    /// Ends a wait whose time is up, with whatever is free if that is enough.
    pub fn time_out(&mut self, waiter: WaiterId, now: Instant) {
        let Some(Want { least, most, .. }) = self.line.waiting(waiter) else { return };
        if self.line.time_left(waiter, now).is_zero() {
            let room = Some(self.free().min(most)).filter(|&room| room >= least);
            self.end_wait(waiter, room.ok_or(Cause::TimedOut));
            self.serve();
        }
    }
}
