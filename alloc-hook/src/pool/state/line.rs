//! The requests that wait, in the order in which they are served.

use std::cmp::Reverse;
use std::collections::TryReserveError;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::slots::{Ranking, Slots, make_room};
use super::{ConsumerId, PoolState, TaskId, WaiterId};
use crate::Cause;
use crate::sync::Thread;

pub enum Alarm {
    Thread(Thread),
    Future(Waker),
}

impl Alarm {
    pub fn wake(self) {
        match self {
            Self::Thread(thread) => thread.unpark(),
            Self::Future(waker) => waker.wake(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Want {
    pub task: TaskId,
    /// The consumer and its account that the bytes are booked to. A future has none: it waits
    /// between attempts, and gets only a claim.
    pub booking: Option<(ConsumerId, usize)>,
    pub least: usize,
    pub most: usize,
    pub timeout: Duration,
}

pub(super) struct Waiter {
    pub want: Want,
    pub since: Instant,
    /// If it was ever sent to the back: since when nobody ahead of it had been served.
    stuck_since: Option<Instant>,
    /// `None` while its owner is awake.
    pub alarm: Option<Alarm>,
    /// `Some` once it has left the line.
    outcome: Option<Result<usize, Cause>>,
}

/// Steps that are under way go first, since they hold memory that only their end frees.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Senior { ticket: u64 },
    UnderWay { task_age: u64 },
    Starting { ticket: u64 },
}

/// The order in which waiting holders give way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    /// The youngest task rolls back, so the oldest does only when nobody else can.
    Junior {
        task_age: Reverse<u64>,
    },
    Senior {
        ticket: Reverse<u64>,
    },
    /// Once all have rolled back, the one that needs most splits.
    RolledBack {
        need: Reverse<usize>,
        task_age: Reverse<u64>,
    },
    /// A future rolled back before it began to wait.
    Future {
        need: Reverse<usize>,
    },
}

#[derive(Default)]
pub struct Line {
    pub(super) waiters: Slots<Waiter>,
    order: Ranking<(Place, u64)>,
    /// By size: the requests whose steps have not given way, and those of tasks that hold memory.
    pub(super) unstruck: Ranking<usize>,
    pub(super) holders: Ranking<usize>,
    pub(super) victims: Ranking<Precedence>,
    /// To be woken once the lock is released. It has room for every waiter's.
    pub(super) rung: Vec<Alarm>,
    /// When the line began, or its head was last served.
    pub(super) moved_at: Option<Instant>,
    /// How many in the line were never sent to the back.
    unstuck: usize,
    /// The one waiting thread that wakes up to keep time for all.
    watchman: Option<WaiterId>,
    /// Whether a thread keeps time for the waiting futures, and the least of their timeouts.
    pub has_timer: bool,
    pub(super) least_timeout: Option<Duration>,
}

impl Line {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.head().is_none()
    }

    #[inline]
    pub fn head(&self) -> Option<WaiterId> {
        self.order.first()
    }

    pub(super) fn has_followers(&self) -> bool {
        self.order.late() != self.head()
    }

    pub fn outcome(&self, waiter: WaiterId) -> Option<Result<usize, Cause>> {
        self.waiters[waiter].outcome
    }

    /// How long the waiter has seen the line stand still.
    pub(super) fn standstill(&self, waiter: WaiterId, now: Instant) -> Duration {
        let since = self.waiters[waiter].since;
        now.saturating_duration_since(self.moved_at.map_or(since, |at| at.max(since)))
    }

    pub fn time_left(&self, waiter: WaiterId, now: Instant) -> Duration {
        let Waiter { want, stuck_since, .. } = &self.waiters[waiter];
        let stuck = stuck_since.map(|since| now.saturating_duration_since(since));
        want.timeout.saturating_sub(stuck.unwrap_or_else(|| self.standstill(waiter, now)))
    }

    /// Sets the waiter's alarm. Drop what comes back outside the lock: a waker is a user's code.
    pub fn arm(&mut self, waiter: WaiterId, alarm: Alarm) -> Result<Option<Alarm>, Alarm> {
        let most = self.rung.len() + self.waiters.end();
        match make_room(&mut self.rung, most) {
            Ok(()) => Ok(self.waiters[waiter].alarm.replace(alarm)),
            Err(_) => Err(alarm),
        }
    }

    pub fn disarm(&mut self, waiter: WaiterId) -> Option<Alarm> {
        self.waiters[waiter].alarm.take()
    }

    pub(super) fn ring(&mut self, waiter: WaiterId) {
        self.rung.extend(self.waiters[waiter].alarm.take());
    }

    /// Whether this thread keeps time. It does if no other does.
    pub fn is_watchman(&mut self, waiter: WaiterId) -> bool {
        *self.watchman.get_or_insert(waiter) == waiter
    }

    pub(super) fn waiting(&self, slot: usize) -> Option<Want> {
        self.waiters.get(slot).filter(|it| it.outcome.is_none()).map(|it| it.want)
    }
}

impl PoolState {
    /// The request may be served before this returns.
    pub fn join_line(&mut self, want: Want) -> Result<WaiterId, TryReserveError> {
        let (line, own) = (&mut self.line, &mut self.tasks[want.task].waiters);
        let end = line.waiters.make_room()?;
        make_room(own, own.len() + 1)?;
        line.order.make_room(end).and(line.unstruck.make_room(end))?;
        line.holders.make_room(end).and(line.victims.make_room(end))?;

        let since = Instant::now();
        if line.is_empty() {
            (line.moved_at, line.least_timeout) = (Some(since), None);
        }
        if want.booking.is_none() {
            line.least_timeout = line.least_timeout.into_iter().chain([want.timeout]).min();
        }
        let waiter = line.waiters.insert(Waiter {
            want,
            since,
            stuck_since: None,
            alarm: None,
            outcome: None,
        });
        line.unstuck += 1;
        self.change(want.task, |task| task.waiters.push(waiter));
        let (number, task) = (self.next_number(), &mut self.tasks[want.task]);
        if task.step.ticket == 0 {
            task.step.ticket = number;
        }
        let place = match (task.step.is_under_way(), task.step.is_senior()) {
            (true, true) => Place::Senior { ticket: task.step.ticket },
            (true, false) => Place::UnderWay { task_age: task.age },
            (false, _) => Place::Starting { ticket: task.step.ticket },
        };
        self.line.order.set(waiter, Some((place, number)));
        self.line.unstruck.set(waiter, (task.step.strikes == 0).then_some(want.least));
        self.rank_holder(waiter);
        self.serve();
        Ok(waiter)
    }

    /// Lets the others have their turns, while its own time runs on. False if none of them could gain.
    pub(super) fn send_to_back(&mut self, head: WaiterId, now: Instant) -> bool {
        let is_first_time = self.line.waiters[head].stuck_since.is_none();
        if self.line.unstuck == usize::from(is_first_time) {
            return false;
        }
        let (ticket, since) = (self.next_number(), now - self.line.standstill(head, now));
        self.line.waiters[head].stuck_since.get_or_insert(since);
        self.line.unstuck -= usize::from(is_first_time);
        self.line.order.set(head, Some((Place::Starting { ticket }, ticket)));
        self.next_round();
        true
    }

    pub(super) fn end_wait(&mut self, waiter: WaiterId, outcome: Result<usize, Cause>) {
        let Want { task, booking, .. } = self.line.waiters[waiter].want;
        if self.line.head() == Some(waiter) && !self.tasks[task].step.has_overtaken() {
            self.next_round();
        }
        let line = &mut self.line;
        line.waiters[waiter].outcome = Some(outcome);
        line.unstuck -= usize::from(line.waiters[waiter].stuck_since.is_none());
        line.order.set(waiter, None);
        line.unstruck.set(waiter, None);
        line.holders.set(waiter, None);
        line.victims.set(waiter, None);
        line.ring(waiter);
        if line.watchman == Some(waiter) {
            line.watchman = line.order.late();
            line.watchman.inspect(|&next| line.ring(next));
        }
        self.change(task, |task| task.waiters.retain(|&other| other != waiter));
        if let (Some((consumer, account)), Ok(bytes)) = (booking, outcome) {
            self.take(consumer, account, bytes);
        }
    }

    /// Ends the waits of a task, or of one of its consumers.
    pub(super) fn end_waits(&mut self, task: TaskId, consumer: Option<ConsumerId>, cause: Cause) {
        for at in (0..self.tasks[task].waiters.len()).rev() {
            let waiter = self.tasks[task].waiters[at];
            let booked = self.line.waiters[waiter].want.booking.map(|(consumer, _)| consumer);
            if consumer.is_none() || consumer == booked.or(self.tasks[task].step.missed_by) {
                self.end_wait(waiter, Err(cause));
            }
        }
    }

    /// Forgets a waiter, whatever became of it. Drop its alarm outside the lock.
    pub fn leave_line(&mut self, waiter: WaiterId) -> Option<Alarm> {
        let alarm = self.line.disarm(waiter);
        if self.line.outcome(waiter).is_none() {
            self.end_wait(waiter, Err(Cause::Closed));
            self.serve();
        }
        self.line.waiters.remove(waiter);
        alarm
    }
}
