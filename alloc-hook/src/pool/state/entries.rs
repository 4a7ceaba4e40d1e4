//! What the pool knows of one task, its step, and one consumer.

use std::io;
use std::panic::Location;
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::Cause;
use crate::sync::ThreadId;

/// The strikes that make a step senior.
pub(super) const SENIOR: u32 = 2;

pub type TaskId = usize;
pub type ConsumerId = usize;
pub type WaiterId = usize;
pub type Site = &'static Location<'static>;
/// Keeps a consumer's entry, and so the pool, alive. Drop it outside the lock.
pub type Alive = Arc<dyn Send + Sync>;

pub trait Spill: Send + Sync {
    fn spill(self: Arc<Self>, wanted: usize) -> io::Result<()>;
}

#[derive(Default)]
pub struct TaskState {
    pub(super) age: u64,
    pub held: usize,
    /// What its consumers without a spill callback hold.
    pub unspillable: usize,
    pub consumers: Vec<ConsumerId>,
    pub(super) waiters: Vec<WaiterId>,
    pub is_closed: bool,
    /// The error of a spill that another task ran, until this one is told.
    pub broken_spill: Option<io::Error>,
    /// How many of its consumers can spill now.
    pub(super) offers: usize,
    pub step: Step,
}

pub struct ConsumerState {
    pub task: TaskId,
    pub(super) age: u64,
    pub name: Arc<str>,
    pub held: usize,
    pub sites: Vec<(Site, usize)>,
    pub spill: Option<Weak<dyn Spill>>,
    /// Its handle, which its grants rely on. It is given up once no request can come and none of
    /// its bytes are left.
    pub handle: Option<Alive>,
    pub(super) is_dropped: bool,
    pub is_cancelled: bool,
    /// Spills that this consumer is running or has asked for. While there is one, its requests
    /// do not spill, whichever thread makes them.
    pub(super) in_spill: usize,
    /// The task and the thread that run its spill callback now.
    pub(super) spilled_by: Option<(TaskId, ThreadId)>,
    /// Its last spill freed nothing.
    pub(super) is_dry: bool,
    pub(super) is_offered: bool,
    /// Its bytes have changed since it was last ranked.
    pub(super) is_stale: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Ended,
    /// It has asked, and has had nothing yet.
    Starting,
    Running,
    GivingWay,
}

#[derive(Default)]
pub struct Step {
    pub(super) phase: Phase,
    /// What the task held when the attempt began, and the most since.
    pub(super) base: usize,
    pub(super) peak: usize,
    /// Its place in the line, which it keeps when it gives way. Zero until it first waits.
    pub(super) ticket: u64,
    /// How often it has given way.
    pub(super) strikes: u32,
    /// Whether it began again inside one of this crate's retry loops.
    pub(super) is_retry: bool,
    /// What the task would have held, had it not been told to roll back. Cleared once it gets that far.
    pub(super) rolled_back_at: Option<usize>,
    /// The era of its claim, and the bytes up to which the task may grow on it.
    pub(super) claim: Option<(u64, usize)>,
    pub(super) claimed_at: Option<Instant>,
    /// The round in which it went past the head of the line.
    pub(super) overtook: Option<u64>,
    /// The task's async retry loops that are running. They say exactly where a step ends.
    pub(super) loops: u32,
    /// What the task would have held, had a request that could not wait been met.
    pub(super) missed: usize,
    /// The consumer that made that request, and that a future therefore waits for.
    pub(super) missed_by: Option<ConsumerId>,
    /// Why an async wait ended with no room. The next request that cannot wait fails with this.
    pub wait_ended_by: Option<Cause>,
}

impl TaskState {
    /// False if it has rolled back, and has taken nothing since.
    pub(super) fn can_roll_back(&self) -> bool {
        self.step.rolled_back_at.is_none() || self.step.is_under_way() && self.held > self.step.base
    }
}

impl Step {
    #[inline]
    pub fn is_async(&self) -> bool {
        self.loops > 0
    }

    pub(super) fn is_senior(&self) -> bool {
        self.strikes >= SENIOR
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.phase == Phase::Running
    }

    pub(super) fn has_overtaken(&self) -> bool {
        self.overtook.is_some()
    }

    #[inline]
    pub(super) fn took(&mut self, held: usize) {
        (self.phase, self.peak) = (Phase::Running, self.peak.max(held));
        self.rolled_back_at.take_if(|stuck| held >= *stuck);
        if held >= self.missed {
            (self.missed, self.wait_ended_by) = (0, None);
        }
    }
}
