//! Shared state that a forked child starts afresh.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Deref;

use super::mode::Restart;

pub struct Renewable<T>(UnsafeCell<T>);

// SAFETY: it is only shared, except in `renew`.
unsafe impl<T: Sync> Sync for Renewable<T> {}

impl<T> Renewable<T> {
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Forgets the parent's value, whose locks may be held by threads that the child does not have.
    pub fn renew(&self, _: &Restart, fresh: T) {
        // SAFETY: only code that has found the mode settled uses the value, and the mode is not
        // settled from the fork until the `Restart` is gone.
        unsafe { self.0.get().write(fresh) }
    }
}

impl<T> Deref for Renewable<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: see `renew`.
        unsafe { &*self.0.get() }
    }
}
