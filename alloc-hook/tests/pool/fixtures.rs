//! A device that fails on demand, and a consumer that keeps grants to spill.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use retry_coverage::pool::{Consumer, Grant, PageAllocator, Pool, Task};
use retry_coverage::{Cause, Kind, OutOfMemory};

/// Longer than a child process may run, so a wait that only this would end fails the test.
pub const FOREVER: Duration = Duration::from_secs(3600);
pub const FULL: OutOfMemory = OutOfMemory::new(Kind::Device, 64);

/// Runs a test that could hang in a child process, which has a time limit.
#[track_caller]
pub fn bounded(test: impl FnOnce()) {
    let mut child = crate::support::workload(test);
    child.command.env_remove("RETRY_COVERAGE_OUT");
    child.run();
}

pub fn patient_pool(limit: usize) -> Pool {
    Pool::new(limit).with_patience(FOREVER)
}

#[track_caller]
pub fn cause<T>(outcome: Result<T, OutOfMemory>) -> Cause {
    outcome.map(drop).unwrap_err().cause()
}

/// Gives another thread time to block. Tests pass either way, but prove more if it has.
pub fn let_others_block() {
    thread::sleep(Duration::from_millis(30));
}

#[derive(Clone, Default)]
pub struct Log {
    requests: Arc<Mutex<Vec<usize>>>,
    live: Arc<AtomicUsize>,
}

impl Log {
    pub fn take_requests(&self) -> Vec<usize> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    pub fn live_blocks(&self) -> usize {
        self.live.load(SeqCst)
    }
}

pub struct Device {
    log: Log,
    succeeds: Box<dyn Fn(usize, usize) -> bool + Send + Sync>,
}

pub struct Block(Box<Log>);

impl Drop for Block {
    fn drop(&mut self) {
        self.0.live.fetch_sub(1, SeqCst);
    }
}

impl PageAllocator for Device {
    const KIND: Kind = Kind::Device;
    type Block = Block;

    fn allocate(&self, bytes: usize) -> Result<Block, OutOfMemory> {
        let mut requests = self.log.requests.lock().unwrap();
        requests.push(bytes);
        let number = requests.len();
        drop(requests);
        if !(self.succeeds)(number, bytes) {
            return Err(OutOfMemory::new(Kind::Device, bytes).with_source(io::Error::other("full")));
        }
        self.log.live.fetch_add(1, SeqCst);
        Ok(Block(Box::new(self.log.clone())))
    }

    fn address(block: &Block) -> usize {
        std::ptr::from_ref(&*block.0).addr()
    }
}

/// `succeeds` gets a request's number in the log, from 1, and its size.
pub fn device_pool(
    limit: usize,
    succeeds: impl Fn(usize, usize) -> bool + Send + Sync + 'static,
) -> (Pool<Device>, Log) {
    let log = Log::default();
    let device = Device { log: log.clone(), succeeds: Box::new(succeeds) };
    (Pool::with_allocator(limit, device).with_patience(FOREVER), log)
}

/// A consumer that holds grants of `sizes`. Each spill runs `hook`, then drops the last grant.
pub fn cache_with<A: PageAllocator>(
    task: &Task<A>,
    sizes: &[usize],
    hook: impl Fn(&Consumer<A>) -> io::Result<()> + Send + Sync + 'static,
) -> Consumer<A> {
    let grants = Arc::new(Mutex::new(Vec::<Grant>::new()));
    let held = grants.clone();
    let cache = task.spilling_consumer("cache", move |cache, _| {
        hook(cache).map(|()| drop(held.lock().unwrap().pop()))
    });
    let filled = sizes.iter().map(|&bytes| cache.grant(bytes).unwrap()).collect();
    *grants.lock().unwrap() = filled;
    cache
}

pub fn cache<A: PageAllocator>(task: &Task<A>, sizes: &[usize]) -> Consumer<A> {
    cache_with(task, sizes, |_| Ok(()))
}
