//! Sharing out work among threads.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::{iter, slice, thread};

/// Gives the results in the order of the items. `threads` help the calling one, if they can be started.
pub fn each_in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send + ExactSizeIterator>,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = items.into_iter();
    let helpers = threads.min(items.len().saturating_sub(1));
    // Even an empty scope asks std for the current thread, which an exit handler must not do.
    if helpers == 0 {
        return items.map(work).collect();
    }
    let queue = Mutex::new(items.enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || Vec::from_iter(iter::from_fn(next).map(|(at, item)| (at, work(item))));
    let mut results = thread::scope(|scope| {
        let helpers = Vec::from_iter(
            (0..helpers).flat_map(|_| thread::Builder::new().spawn_scoped(scope, drain)),
        );
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|it| it.0);
    results.into_iter().map(|it| it.1).collect()
}

/// Items in runs of neighbours, one run for each worker.
pub struct Shares<'a, T> {
    pub all: &'a [T],
    left: Vec<Mutex<slice::Iter<'a, T>>>,
}

impl<'a, T: Copy> Shares<'a, T> {
    /// There is at least one, and no more than `most`. Only the last has under `least` items.
    pub fn new(all: &'a [T], most: usize, least: usize) -> Self {
        let runs = all.chunks(all.len().div_ceil(most).max(least));
        let mut left = Vec::from_iter(runs.map(|it| Mutex::new(it.iter())));
        left.resize_with(left.len().max(1), Mutex::default);
        Self { all, left }
    }

    pub fn workers(&self) -> Range<usize> {
        0..self.left.len()
    }

    /// A worker's own items, and then whatever the others have left, from its far end.
    pub fn of(&self, worker: usize) -> impl Iterator<Item = T> {
        let (before, after) = self.left.split_at(worker);
        after.iter().chain(before).enumerate().flat_map(|(distance, run)| {
            iter::from_fn(move || {
                let mut run = run.lock().unwrap_or_else(PoisonError::into_inner);
                if distance == 0 { run.next() } else { run.next_back() }.copied()
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_is_done_takes_the_far_end_of_the_others() {
        let shares = Shares::new(&[1, 2, 3, 4, 5, 6, 7], 3, 1);
        assert_eq!(shares.of(0).next(), Some(1));
        assert_eq!(Vec::from_iter(shares.of(1)), [4, 5, 6, 7, 3, 2]);
        assert_eq!(shares.of(2).next(), None);
        assert_eq!(Shares::<u8>::new(&[], 3, 5).workers(), 0..1);
    }
}
