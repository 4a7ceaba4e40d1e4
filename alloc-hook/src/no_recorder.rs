//! Takes the recorder's place in production builds, and on systems other than Linux.

use std::panic::Location;

use crate::ambient::{NameId, ScopeOrigin};
use crate::{Cause, Kind, OutOfMemory};

#[inline]
pub(crate) fn nested(_inner: ScopeOrigin, _outer: ScopeOrigin) {}

#[inline]
pub(crate) fn intern(_name: &str) -> NameId {
    NameId::NONE
}

#[inline]
pub(crate) fn current_test() -> NameId {
    NameId::NONE
}

#[inline]
pub(crate) fn pool_alloc(_kind: Kind, _address: usize, _bytes: usize) {}

#[inline]
pub(crate) fn pool_free(_kind: Kind, _address: usize) {}

#[inline]
pub(crate) fn reserve(_kind: Kind, _consumer: &str, _bytes: usize) {}

#[inline]
pub(crate) fn release(_kind: Kind, _consumer: &str, _bytes: usize) {}

#[inline]
pub(crate) fn live_bytes() -> usize {
    0
}

#[inline]
pub(crate) fn held_at_close(_kind: Kind, _consumer: &str, _site: &Location<'_>, _bytes: usize) {}

#[inline]
pub(crate) fn check(_kind: Kind, _bytes: usize) -> Result<(), OutOfMemory> {
    Ok(())
}

#[inline]
pub(crate) fn take_forced() -> Option<Cause> {
    None
}

#[inline]
pub(crate) fn entered(_scope: ScopeOrigin) {}
