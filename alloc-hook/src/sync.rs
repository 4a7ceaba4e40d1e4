//! The pool's locks and threads. A test compiles the pool against a model checker's in their place.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
pub(crate) use std::sync::{Condvar, Mutex};
pub(crate) use std::thread::{Thread, ThreadId, current as current_thread, park_timeout};
use std::time::Duration;

/// A lock for a few instructions' work. Nobody has to be woken when it is released, so that takes
/// a plain store, where std's `Mutex` takes a second atomic exchange.
pub(crate) struct ShortLock<T> {
    is_held: AtomicBool,
    value: UnsafeCell<T>,
}

#[allow(unsafe_code)]
// SAFETY: only the one guard reaches the value, so it moves between threads and is never shared.
unsafe impl<T: Send> Sync for ShortLock<T> {}

// As std's `Mutex` is, so that the pool's public types stay so.
impl<T> std::panic::RefUnwindSafe for ShortLock<T> {}
impl<T> std::panic::UnwindSafe for ShortLock<T> {}

pub(crate) struct ShortGuard<'a, T>(&'a ShortLock<T>, PhantomData<&'a mut T>);

impl<T> ShortLock<T> {
    pub fn new(value: T) -> Self {
        Self { is_held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> ShortGuard<'_, T> {
        if self.is_held.swap(true, Acquire) {
            self.wait();
        }
        ShortGuard(self, PhantomData)
    }

    /// It ends by sleeping, so that a holder of lower priority gets to run.
    #[cold]
    fn wait(&self) {
        let mut tries = 0_u32;
        while self.is_held.load(Relaxed) || self.is_held.swap(true, Acquire) {
            match tries {
                ..8 => (0..1 << tries).for_each(|_| std::hint::spin_loop()),
                8..12 => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(50 << (tries - 12).min(6))),
            }
            tries = tries.saturating_add(1);
        }
    }
}

#[allow(unsafe_code)]
impl<T> Deref for ShortGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this guard set the flag, and no other exists until it clears it.
        unsafe { &*self.0.value.get() }
    }
}

#[allow(unsafe_code)]
impl<T> DerefMut for ShortGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard set the flag, and no other exists until it clears it.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for ShortGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.is_held.store(false, Release);
    }
}
