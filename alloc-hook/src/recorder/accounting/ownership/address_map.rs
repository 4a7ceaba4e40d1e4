//! The owners and sizes of blocks that are freed by their address alone.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::owner::Owner;
use crate::recorder::runtime::{Lock, health};

pub struct AddressMap(Lock<HashMap<usize, (u64, usize), FixedState>>);

impl AddressMap {
    pub const fn new() -> Self {
        Self(Lock::new(HashMap::with_hasher(FixedState::with_seed(0))))
    }

    /// Gives the block that had the address until now.
    pub fn insert(
        &self,
        address: usize,
        owner: Option<Owner>,
        size: usize,
    ) -> Option<(Option<Owner>, usize)> {
        let (owner, size) = self.0.with(|blocks| {
            health::stop_if_full(blocks.try_reserve(1))?;
            blocks.insert(address, (Owner::pack(owner), size))
        })?;
        Some((Owner::unpack(owner), size))
    }

    /// `None` if the address is not live.
    pub fn remove(&self, address: usize) -> Option<(Option<Owner>, usize)> {
        let (owner, size) = self.0.with(|blocks| blocks.remove(&address))?;
        Some((Owner::unpack(owner), size))
    }
}
