//! Sharing out work among threads.

use std::sync::{Mutex, PoisonError};
use std::thread;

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
    let drain = || Vec::from_iter(std::iter::from_fn(next).map(|(at, item)| (at, work(item))));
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
