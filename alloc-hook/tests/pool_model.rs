//! The pool's sources, compiled against shuttle's locks and run under many schedules.
//!
//! No wait times out under shuttle, so one that only the patience would end is a deadlock.

#![allow(dead_code, unused_imports, reason = "the models use a part of the sources")]

#[path = "../src/ambient.rs"]
mod ambient;
#[path = "../src/out_of_memory.rs"]
mod out_of_memory;
#[path = "../src/pool/mod.rs"]
mod pool;
#[path = "../src/no_recorder.rs"]
mod recorder;

mod sync {
    pub use shuttle::sync::{Condvar, Mutex, MutexGuard};
    pub use shuttle::thread::{ThreadId, current as current_thread};
}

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

/// Named by the pool's sources, and not used by the models.
struct Retry<'a>(&'a pool::Account);

impl<'a> Retry<'a> {
    fn for_task(task: &'a pool::Account) -> Self {
        Self(task)
    }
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
