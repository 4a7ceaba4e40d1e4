//! The common HOST allocation and free, in as few instructions as they can take.
//!
//! Each function either charges the request just as `charge` would, or changes nothing and says
//! so. They call nothing but the unwinder, so they save few registers.

use super::ownership::Owner;
use super::state::ACCOUNTS;
use super::thread;
use crate::Kind;
use crate::ambient::Ambient;
use crate::recorder::registry::{KeyId, Tag};
use crate::recorder::runtime::settings;
use crate::recorder::unwind;

/// Charges a granted request of the running code. If it cannot, it gives the key if it found that.
#[inline(always)]
pub fn request(size: usize, growth: usize) -> Result<Owner, Option<KeyId>> {
    let Ambient { covered_tag, label, depth, ignored, .. } = Ambient::current();
    let is_new_scope = depth != 0 && covered_tag == 0;
    if ignored || is_new_scope || size < settings::min_size() {
        return Err(None);
    }
    let tag = if depth == 0 { Tag::uncovered(Kind::Host, label) } else { Tag(covered_tag) };
    match unwind::current_key(tag) {
        Some(key) if allocated(Owner { key, label }, size, growth) => Ok(Owner { key, label }),
        key => Err(key),
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn allocated(Owner { key, label }: Owner, size: usize, growth: usize) -> bool {
    let Some(table) = thread::attached_table() else { return false };
    let Some(counter) = table.counter_if_used(key) else { return false };
    let pending = table.pending(Kind::Host);
    let Some(bytes) = pending.after(label, size as i64) else { return false };
    if !counter.is_routine_move(ACCOUNTS.moments.current(), size as i64)
        || !counter.add_routine_request(growth as u64, size as u64)
    {
        return false;
    }
    counter.add_live(&ACCOUNTS.gauges, Kind::Host, label, size as i64);
    pending.set(bytes);
    true
}

#[inline(always)]
pub fn freed(Owner { key, label }: Owner, size: usize) -> bool {
    let Some(table) = thread::attached_table() else { return false };
    let Some(counter) = table.counter_if_used(key) else { return false };
    let pending = table.pending(Kind::Host);
    let Some(bytes) = pending.after(label, -(size as i64)) else { return false };
    if ACCOUNTS.gauges.is_at_a_maximum(label, bytes + size as i64)
        || !counter.is_routine_move(ACCOUNTS.moments.current(), -(size as i64))
    {
        return false;
    }
    counter.add_live(&ACCOUNTS.gauges, Kind::Host, label, -(size as i64));
    pending.set(bytes);
    true
}
