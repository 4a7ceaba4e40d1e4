//! Bytes that the pool has set aside.
//!
//! A grant does not count a reference to its consumer: that would double the atomic operations of a
//! request and its release. Instead the pool's state keeps a consumer alive while it holds bytes.

#![allow(unsafe_code)]

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use super::handle::ConsumerHandle;
use crate::dispatch;
use crate::preloaded::Reservation;

/// The right to use some bytes, which the consumer allocates itself. Dropping it releases them.
#[must_use = "a grant is released when it is dropped"]
pub struct Grant {
    /// Valid while `bytes` is above zero.
    handle: NonNull<ConsumerHandle>,
    /// Which of the consumer's sites asked for it.
    account: usize,
    bytes: usize,
}

// SAFETY: it uses the handle as an `Arc` of it would, and the handle is `Send` and `Sync`.
unsafe impl Send for Grant {}
// SAFETY: a shared grant only tells its size.
unsafe impl Sync for Grant {}

impl Grant {
    /// The bytes are booked to the consumer already, and nothing else releases them.
    #[inline]
    pub(super) fn new(handle: &Arc<ConsumerHandle>, account: usize, bytes: usize) -> Self {
        dispatch::reservation(Reservation::Reserve, handle.shared().kind, &handle.name, bytes);
        Self { handle: NonNull::from(&**handle), account, bytes }
    }

    /// The bytes that it still holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Releases all but `bytes`. It does nothing if the grant holds no more than that.
    pub fn shrink_to(&mut self, bytes: usize) {
        let released @ 1.. = self.bytes.saturating_sub(bytes) else { return };
        self.bytes = bytes;
        // SAFETY: the consumer holds the released bytes until they are booked under the lock below.
        // Once that is unlocked, the handle and the pool are used only if `_alive` has them.
        let handle = unsafe { self.handle.as_ref() };
        dispatch::reservation(Reservation::Release, handle.shared().kind, &handle.name, released);
        let _alive;
        let mut state = handle.shared().lock();
        state.release(handle.id, self.account, released);
        _alive = state.keep_until_unlocked(handle.id);
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl fmt::Debug for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Grant").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
