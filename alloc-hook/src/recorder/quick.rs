//! The common HOST allocation and free, in as few instructions as they can take.
//!
//! Each function either books the request just as `account` would, or changes nothing and says
//! so. They make no calls, so they save no registers.

use super::account::Owner;
use super::{gauge, thread};
use crate::Kind;

#[inline(always)]
pub(super) fn allocated(Owner { key, label }: Owner, size: usize) -> bool {
    let Some(table) = thread::attached_table() else { return false };
    let Some(counter) = table.counter_if_used(key) else { return false };
    let pending = table.pending(Kind::Host);
    let Some(bytes) = pending.after(label, size as i64) else { return false };
    if !counter.add_routine_request(size as u64) {
        return false;
    }
    counter.add_live(gauge::process(Kind::Host).epoch(), size as i64, (label.0 != 0) as i64);
    pending.set(bytes);
    true
}

#[inline(always)]
pub(super) fn freed(Owner { key, label }: Owner, size: usize) -> bool {
    let Some(table) = thread::attached_table() else { return false };
    let Some(counter) = table.counter_if_used(key) else { return false };
    let pending = table.pending(Kind::Host);
    let Some(bytes) = pending.after(label, -(size as i64)) else { return false };
    if gauge::is_at_a_maximum(label, bytes + size as i64) {
        return false;
    }
    counter.add_live(gauge::process(Kind::Host).epoch(), -(size as i64), -((label.0 != 0) as i64));
    pending.set(bytes);
    true
}
