//! Takes the recorder's place in production builds, and on systems other than Linux.

use crate::ambient::{NameId, ScopeOrigin};
use crate::preloaded::{Ask, Place, Reservation};
use crate::{Cause, Kind, OutOfMemory};

#[inline]
pub(crate) fn settle() {}

#[inline]
pub(crate) fn opening(_scope: ScopeOrigin) {}

#[inline]
pub(crate) fn intern(_name: &str) -> NameId {
    NameId::NONE
}

#[inline]
pub(crate) fn current_test() -> NameId {
    NameId::NONE
}

#[inline]
pub(crate) fn record_alloc(_kind: Kind, _address: usize, _bytes: usize) {}

#[inline]
pub(crate) fn record_free(_kind: Kind, _address: usize) {}

#[inline]
pub(crate) fn reservation(_change: Reservation, _kind: Kind, _consumer: &str, _bytes: usize) {}

#[inline]
pub(crate) fn live_bytes() -> usize {
    0
}

#[inline]
pub(crate) fn held_at_close(_kind: Kind, _site: Place<'_>, _bytes: usize) {}

#[inline]
pub(crate) fn check(_ask: Ask) -> Result<(), OutOfMemory> {
    Ok(())
}

#[inline]
pub(crate) fn take_forced() -> Option<Cause> {
    None
}

#[inline]
pub(crate) fn holding(_kind: Kind, _bytes: usize, _scope: Option<&ScopeOrigin>) {}

#[inline]
pub(crate) fn is_counted() -> bool {
    false
}
