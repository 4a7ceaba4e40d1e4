//! Who holds what and who waits, behind the pool's one lock, and the decisions made from that.
//!
//! No callback, allocator or waker runs under the lock.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Arc, PoisonError, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::out_of_memory::Largest;
use crate::sync::{Condvar, Mutex, MutexGuard, ThreadId};
use crate::{Cause, Kind};

/// Tasks, consumers and requests are numbered in the order that they began.
pub(super) type Id = u64;
pub(super) type Site = &'static Location<'static>;

pub(super) trait Spill: Send + Sync {
    fn spill(self: Arc<Self>, wanted: usize) -> std::io::Result<()>;
}

#[derive(Debug, Default)]
pub(super) struct TaskBook {
    pub held: usize,
    pub is_closed: bool,
    pub loads: usize,
    /// Spills that this task's requests are running.
    pub spilling: usize,
    /// What it would have held, had it not been told to roll back. Cleared once it gets that far.
    pub rolled_back_at: Option<usize>,
    /// Having rolled back, it leaves the memory to the others until there is room, or this time.
    pub yields_until: Option<Instant>,
    /// What it would have held, had a request that could not wait been met.
    pub missed: usize,
    /// Its futures that wait for room for that much.
    pub awaiting: usize,
    /// Why such a wait ended with no room. The next request that cannot wait fails with this.
    pub wait_ended_by: Option<Cause>,
}

#[derive(Debug)]
pub(super) struct ConsumerBook {
    pub task: Id,
    pub name: Arc<str>,
    pub held: usize,
    pub sites: Vec<(Site, usize)>,
    pub spill: Option<Weak<dyn Spill>>,
    /// Spills that this consumer is running or has asked for. While there is one, its requests
    /// do not spill, whichever thread makes them.
    pub in_spill: usize,
    /// The task and the thread that run its spill callback now.
    pub spilled_by: Option<(Id, ThreadId)>,
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub id: Id,
    pub task: Id,
    pub least: usize,
    pub told: Option<Cause>,
}

#[derive(Debug, Default)]
pub(super) struct Books {
    pub limit: usize,
    pub used: usize,
    last_id: Id,
    pub tasks: BTreeMap<Id, TaskBook>,
    pub consumers: BTreeMap<Id, ConsumerBook>,
    /// Oldest first.
    pub waiters: Vec<Waiter>,
    pub wakers: Vec<Waker>,
}

#[derive(Debug)]
pub(super) struct Ledger {
    pub kind: Kind,
    books: Mutex<Books>,
    changed: Condvar,
}

pub(super) type Locked<'a> = MutexGuard<'a, Books>;

impl Ledger {
    pub fn new(kind: Kind, limit: usize) -> Self {
        Self {
            kind,
            books: Mutex::new(Books { limit, ..Books::default() }),
            changed: Condvar::new(),
        }
    }

    pub fn lock(&self) -> Locked<'_> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wait<'a>(&self, books: Locked<'a>, longest: Duration) -> Locked<'a> {
        self.changed.wait_timeout(books, longest).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Has every waiting thread look at the books again.
    pub fn notify(&self) {
        self.changed.notify_all();
    }

    /// Makes a change that may end somebody's wait.
    pub fn change<T>(&self, change: impl FnOnce(&mut Books) -> T) -> T {
        let mut books = self.lock();
        let output = change(&mut books);
        let wakers = std::mem::take(&mut books.wakers);
        let is_awaited =
            !books.waiters.is_empty() || books.tasks.values().any(|task| task.is_closed);
        drop(books);
        if is_awaited {
            self.notify();
        }
        wakers.into_iter().for_each(Waker::wake);
        output
    }
}

impl Books {
    pub fn next_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    pub fn task(&mut self, id: Id) -> &mut TaskBook {
        self.tasks.get_mut(&id).expect("a task's book lasts as long as its account")
    }

    pub fn consumer(&mut self, id: Id) -> &mut ConsumerBook {
        self.consumers.get_mut(&id).expect("a consumer's book lasts as long as its grants")
    }

    pub fn free(&self) -> usize {
        self.limit - self.used
    }

    pub fn waits(&self, task: Id) -> bool {
        self.waiters.iter().any(|waiter| waiter.task == task && waiter.told.is_none())
    }

    /// The limit, divided among `asking` and the tasks that hold memory or wait for some.
    pub fn share(&self, asking: Id) -> usize {
        let is_active =
            |(&id, task): (&Id, &TaskBook)| id == asking || task.held > 0 || self.waits(id);
        self.limit / self.tasks.iter().filter(|&entry| is_active(entry)).count()
    }

    /// The bytes that `task` could take now, if they are at least `least`. It may go above its
    /// share, but not while a task that would stay within its own waits.
    fn room_for(&self, task: Id, least: usize) -> Option<usize> {
        let mut room = self.free();
        if self.waiters.iter().any(|waiter| waiter.task != task) {
            let share = self.share(task);
            let is_owed = |waiter: &Waiter| {
                let other = &self.tasks[&waiter.task];
                waiter.task != task
                    && waiter.told.is_none()
                    && !self.is_yielding(other)
                    && other.held.saturating_add(waiter.least) <= share
            };
            if self.waiters.iter().any(is_owed) {
                room = room.min(share.saturating_sub(self.tasks[&task].held));
            }
        }
        Some(room).filter(|&room| room >= least)
    }

    pub fn can_go(&self, waiter: &Waiter) -> bool {
        waiter.told.is_some()
            || !self.is_yielding(&self.tasks[&waiter.task])
                && self.room_for(waiter.task, waiter.least).is_some()
    }

    /// The bytes that a request may take now. Older requests that fit go first.
    pub fn turn(&self, request: Id, task: Id, least: usize) -> Option<usize> {
        let is_behind =
            self.waiters.iter().any(|waiter| waiter.id < request && self.can_go(waiter));
        self.room_for(task, least).filter(|_| !is_behind && !self.is_yielding(&self.tasks[&task]))
    }

    /// Whether a request lacks memory, and not only its turn.
    pub fn is_short(&self, task: Id, least: usize) -> bool {
        self.room_for(task, least).is_none()
    }

    pub fn largest(&self) -> Largest {
        let mut largest = Largest::default();
        for consumer in self.consumers.values().filter(|consumer| consumer.held > 0) {
            let place = largest
                .iter()
                .position(|other| other.as_ref().is_none_or(|(_, held)| consumer.held > *held));
            if let Some(place) = place {
                largest[place..].rotate_right(1);
                largest[place] = Some((consumer.name.clone(), consumer.held));
            }
        }
        largest
    }
}
