//! The pool's sources, compiled against shuttle's locks and run under many schedules.
//!
//! No wait times out under shuttle, so one that only the timeout would end is a deadlock.

#![allow(dead_code, unused_imports, reason = "the models use a part of the sources")]

#[path = "../src/ambient/mod.rs"]
mod ambient;
#[path = "../src/dispatch.rs"]
mod dispatch;
#[path = "../src/out_of_memory.rs"]
mod out_of_memory;
#[path = "../src/pool/mod.rs"]
mod pool;
#[path = "../src/preloaded.rs"]
mod preloaded;
#[path = "../src/no_recorder.rs"]
mod recorder;

mod sync {
    pub use shuttle::sync::{Condvar, Mutex, MutexGuard as ShortGuard};
    pub use shuttle::thread::{Thread, ThreadId, current as current_thread, park_timeout};

    pub struct ShortLock<T>(Mutex<T>);

    impl<T> ShortLock<T> {
        pub fn new(value: T) -> Self {
            Self(Mutex::new(value))
        }

        pub fn lock(&self) -> ShortGuard<'_, T> {
            self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
        }
    }
}

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use out_of_memory::{Cause, OutOfMemory};
use pool::{PageAllocator, Pool};
use retry_coverage::Kind;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Runner, thread};

/// Shuttle's threads share one real thread, and so would share its `ignore` state.
fn ignore<T>(step: impl FnOnce() -> T) -> T {
    step()
}

const SCHEDULES: usize = 200;

fn check(model: fn()) {
    Runner::new(RandomScheduler::new_from_seed(7, SCHEDULES), Default::default()).run(model);
    Runner::new(PctScheduler::new_from_seed(7, 3, SCHEDULES), Default::default()).run(model);
}

/// Counts its live blocks. A block that is freed after the arena has gone panics.
struct Arena(Arc<AtomicUsize>);
struct Block(Weak<AtomicUsize>);

impl PageAllocator for Arena {
    const KIND: Kind = Kind::Device;
    type Block = Block;

    fn allocate(&self, _: usize) -> Result<Block, OutOfMemory> {
        thread::yield_now();
        self.0.fetch_add(1, SeqCst);
        Ok(Block(Arc::downgrade(&self.0)))
    }

    fn address(block: &Block) -> usize {
        std::ptr::from_ref(block).addr()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.0.upgrade().expect("freed into a dead arena").fetch_sub(1, SeqCst);
    }
}

fn prefetch(load: pool::Load<Arena>) {
    if !load.is_cancelled() {
        let page = load.page(60);
        drop(load);
        assert!(page.err().is_none_or(|error| error.cause() == Cause::Closed));
    }
}

#[test]
fn loads_that_race_the_end_of_their_task_and_pool_free_into_a_live_arena() {
    check(|| {
        let live = Arc::new(AtomicUsize::new(0));
        let arena = Arc::downgrade(&live);
        let pool = Pool::with_allocator(120, Arena(live));
        let task = pool.task();
        let loads = ["a", "b"].map(|name| task.load(name));
        let threads = loads.map(|load| thread::spawn(|| prefetch(load)));
        let closed = task.close(Duration::ZERO);
        assert!(closed.leaked.iter().all(|leak| leak.bytes == 60));
        drop((task, pool));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(arena.strong_count(), 0, "the arena goes with its last user");
    });
}

#[test]
fn closing_wakes_a_waiting_load_and_sees_it_end() {
    check(|| {
        let pool = Pool::with_allocator(100, Arena(Arc::default()));
        let (other, task) = (pool.task(), pool.task());
        let _held = other.consumer("other").grant(50).unwrap();
        let load = task.load("prefetch");
        let thread = thread::spawn(|| prefetch(load));
        let closed = task.close(Duration::MAX);
        assert_eq!((closed.running_loads, closed.leaked.len(), pool.used()), (0, 0, 50));
        thread.join().unwrap();
    });
}

#[test]
fn tasks_that_wait_on_each_other_all_finish() {
    check(|| {
        let pool = Pool::new(100);
        let sizes = [(); 4].map(|()| {
            use shuttle::rand::Rng;
            [(); 2].map(|()| shuttle::rand::thread_rng().gen_range(1..=5) * 10)
        });
        let threads = sizes.map(|[first, second]| {
            let task = pool.task();
            thread::spawn(move || {
                let consumer = task.consumer("step");
                let step = || consumer.grant(first).and_then(|_held| consumer.grant(second));
                assert!((0..8).any(|_| step().is_ok()));
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(pool.used(), 0);
    });
}

/// Takes `pages` of 10 bytes one by one, and returns how many attempts that took.
fn climb(consumer: &pool::Consumer, pages: usize) -> usize {
    let step = || (0..pages).map(|_| consumer.grant(10)).collect::<Result<Vec<_>, _>>();
    let is_done =
        |_: &usize| step().inspect_err(|it| assert_eq!(it.cause(), Cause::RollBack)).is_ok();
    (1..).find(is_done).unwrap()
}

#[test]
fn a_step_that_fits_alone_gives_way_twice_at_most_and_the_oldest_never() {
    check(|| {
        use shuttle::rand::Rng;
        let pool = Pool::new(50);
        let threads = [(); 6].map(|()| {
            let (task, pages) = (pool.task(), shuttle::rand::thread_rng().gen_range(1..=5));
            thread::spawn(move || {
                let consumer = task.consumer("step");
                [pages, 6 - pages].map(|pages| climb(&consumer, pages))
            })
        });
        let attempts = threads.map(|thread| thread.join().unwrap());
        assert!(attempts.as_flattened().iter().all(|&attempts| attempts <= 3), "{attempts:?}");
        assert_eq!((attempts[0], pool.used()), ([1, 1], 0));
    });
}

#[test]
fn a_broken_spill_reaches_its_owner_and_nobody_else() {
    check(|| {
        let (pool, calls) = (Pool::new(100), Arc::new(AtomicUsize::new(0)));
        let (owner, counted) = (pool.task(), calls.clone());
        let broken = owner.spilling_consumer("broken", move |_, _| {
            counted.fetch_add(1, SeqCst);
            Err(std::io::Error::other("disk full"))
        });
        let held = broken.grant(90).unwrap();
        let bystanders = [(); 2].map(|()| {
            let task = pool.task();
            thread::spawn(move || climb(&task.consumer("bystander"), 3))
        });
        let told = broken.grant(1).err().filter(|error| error.cause() == Cause::SpillFailed);
        drop(held);
        bystanders.into_iter().for_each(|thread| assert!(thread.join().unwrap() <= 3));
        let told = told.or(owner.close(Duration::ZERO).spill_error);
        let source = told.as_ref().and_then(Error::source).map(ToString::to_string);
        assert_eq!(source.as_deref(), (calls.load(SeqCst) > 0).then_some("disk full"));
        assert_eq!(pool.used(), 0);
    });
}

#[test]
fn cancelling_one_load_ends_its_wait_and_no_other() {
    check(|| {
        let pool = Pool::with_allocator(100, Arena(Arc::default()));
        let (other, task) = (pool.task(), pool.task());
        let held = other.consumer("other").grant(50).unwrap();
        let (load, kept) = (task.load("cancelled"), task.load("kept"));
        let control = load.control();
        let threads =
            [thread::spawn(|| prefetch(load)), thread::spawn(move || drop(kept.page(60).unwrap()))];
        control.cancel();
        assert!(control.wait(Duration::MAX));
        drop(held);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
