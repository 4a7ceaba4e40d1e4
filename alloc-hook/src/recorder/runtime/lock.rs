//! A mutex that an allocator can take.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use super::guard;
use crate::recorder::sys::stack;

/// How long the exit handler waits for a lock, whose holder a signal handler may have stopped.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Its holder is always under the reentrancy guard, so it cannot come to wait for itself.
///
/// Each method gives `None` if it could not run `work`.
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        guard::run_locking(|| work(&mut *self.0.try_lock().ok().or_else(|| self.wait())?))
    }

    #[cold]
    fn wait(&self) -> Option<MutexGuard<'_, T>> {
        let mut taken = None;
        stack::at_home(&mut || taken = self.0.lock().ok());
        taken
    }

    pub fn is_free(&self) -> bool {
        self.0.try_lock().is_ok()
    }

    /// Like [`Self::with`], but gives up instead of waiting.
    pub fn with_if_free<R>(&self, work: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        guard::run_locking(|| work(&mut *self.0.try_lock().ok()?))
    }

    /// For starting and finishing, which run under the guard throughout. The wait is bounded.
    pub fn with_timeout<R>(&self, work: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let since = Instant::now();
        loop {
            match self.0.try_lock() {
                Err(TryLockError::WouldBlock) if since.elapsed() < EXIT_TIMEOUT => {
                    std::thread::sleep(Duration::from_micros(200));
                }
                taken => return work(&mut *taken.ok()?),
            }
        }
    }
}
