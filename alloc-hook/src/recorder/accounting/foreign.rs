//! The blocks of patched allocators, which must keep the sizes that the program asked for.

use super::charge;
use super::ownership::members::Members;
use super::ownership::{AddressMap, Owner};
use super::state::ACCOUNTS;
use crate::Kind;

/// Each thread's blocks tend to have pages of their own.
fn map(address: usize) -> &'static AddressMap {
    &ACCOUNTS.foreign
        [(address >> 16).wrapping_mul(0x9E37_79B9) / (1 << 16) % ACCOUNTS.foreign.len()]
}

pub fn keep_foreign(address: usize, owner: Owner, size: usize) {
    // A block can go without a call of its own, as when its whole heap is destroyed.
    if let Some((owner, size)) = map(address).insert(address, Some(owner), size) {
        charge::freed(Kind::Host, owner, size);
    }
}

pub fn take_foreign(address: usize) -> Option<(Owner, usize)> {
    let (owner, size) = map(address).remove(address)?;
    Some((owner?, size))
}

pub fn members(kind: Kind) -> &'static Members {
    &ACCOUNTS.members[kind as usize]
}
