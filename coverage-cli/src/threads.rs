//! Using every core.

use std::sync::LazyLock;

use retry_coverage::symbols::each_in_parallel;

/// How many threads are of use beside the calling one.
pub fn helpers() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES - 1
}

/// Gives the results in the order of the items.
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send + ExactSizeIterator>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    each_in_parallel(items, helpers(), work)
}
