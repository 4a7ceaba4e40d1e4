//! Who holds what and who waits, behind the pool's one lock, and the decisions made from that.
//!
//! No callback, page allocator or waker runs under the lock, and no request looks at every task.
//!
//! | File | Job |
//! |---|---|
//! | `entries` | What is known of one task or consumer |
//! | `ledger` | The bytes of each task and consumer |
//! | `steps` | Where a task's step begins and ends, and what is kept free for it |
//! | `line` | The requests that wait, in the order in which they are served |
//! | `serve` | Whose turn it is |
//! | `deadlock` | Who gives way when every holder waits |
//! | `offers` | Who holds the most, and who can spill |

mod deadlock;
mod entries;
mod ledger;
mod line;
mod offers;
mod serve;
mod slots;
mod steps;

use std::fmt;
use std::ops::{Deref, DerefMut};

pub(super) use entries::{ConsumerId, Site, Spill, TaskId, WaiterId};
pub(super) use line::{Alarm, Want};
pub(super) use offers::Reach;
pub(super) use serve::TICK;

use crate::Kind;
use crate::sync::{ShortGuard, ShortLock};
use entries::{ConsumerState, TaskState};
use ledger::Sums;
use line::Line;
use offers::Offers;
use slots::Slots;
use steps::Crowd;

#[derive(Default)]
pub(super) struct PoolState {
    pub limit: usize,
    pub used: usize,
    pub tasks: Slots<TaskState>,
    pub consumers: Slots<ConsumerState>,
    pub line: Line,
    sums: Sums,
    crowd: Crowd,
    offers: Offers,
    /// Tasks, consumers and steps are numbered in the order in which they began.
    last_number: u64,
}

impl PoolState {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    #[inline]
    pub fn free(&self) -> usize {
        self.limit - self.used
    }
}

pub(super) struct Shared {
    pub kind: Kind,
    state: ShortLock<PoolState>,
}

impl Shared {
    pub fn new(kind: Kind, limit: usize) -> Self {
        Self { kind, state: ShortLock::new(PoolState { limit, ..PoolState::default() }) }
    }

    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        Locked { guard: self.state.lock(), waking: Waking { shared: self, is_due: false } }
    }

    #[cold]
    fn wake(&self) {
        let next = || self.state.lock().line.rung.pop();
        std::iter::from_fn(next).for_each(Alarm::wake);
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.lock();
        let (limit, used) = (state.limit, state.used);
        drop(state);
        let mut fields = formatter.debug_struct("Shared");
        fields.field("kind", &self.kind).field("limit", &limit).field("used", &used).finish()
    }
}

/// The state, under its lock. Dropping it wakes the waiters that were rung meanwhile.
pub(super) struct Locked<'a> {
    guard: ShortGuard<'a, PoolState>,
    /// After the guard, so that it is dropped outside the lock.
    waking: Waking<'a>,
}

struct Waking<'a> {
    shared: &'a Shared,
    is_due: bool,
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.waking.is_due = !self.guard.line.rung.is_empty();
    }
}

impl Drop for Waking<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_due {
            self.shared.wake();
        }
    }
}

impl Deref for Locked<'_> {
    type Target = PoolState;

    #[inline]
    fn deref(&self) -> &PoolState {
        &self.guard
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut PoolState {
        &mut self.guard
    }
}
