//! Which blocks a pool will free all at once, as PostgreSQL does those of a memory context.

use std::collections::{HashMap, HashSet};

use foldhash::fast::FixedState;

use crate::recorder::runtime::{Lock, health};

type Addresses = HashSet<usize, FixedState>;

/// A group is known by the argument that names it.
struct Groups {
    of_block: HashMap<usize, usize, FixedState>,
    blocks: HashMap<usize, Addresses, FixedState>,
}

pub struct Members(Lock<Groups>);

impl Members {
    pub const fn new() -> Self {
        Self(Lock::new(Groups {
            of_block: HashMap::with_hasher(FixedState::with_seed(0)),
            blocks: HashMap::with_hasher(FixedState::with_seed(0)),
        }))
    }

    pub fn join(&self, address: usize, group: usize) {
        self.0.with(|Groups { of_block, blocks }| {
            health::stop_if_full(of_block.try_reserve(1).and(blocks.try_reserve(1)))?;
            let members = blocks.entry(group).or_default();
            health::stop_if_full(members.try_reserve(1))?;
            members.insert(address);
            of_block.insert(address, group)
        });
    }

    /// Gives the group that the block was in.
    pub fn leave(&self, address: usize) -> Option<usize> {
        self.0.with(|Groups { of_block, blocks }| {
            let group = of_block.remove(&address)?;
            blocks.get_mut(&group)?.remove(&address);
            Some(group)
        })
    }

    pub fn take(&self, group: usize) -> Addresses {
        let members = self.0.with(|Groups { of_block, blocks }| {
            let members = blocks.remove(&group)?;
            members.iter().for_each(|address| _ = of_block.remove(address));
            Some(members)
        });
        members.unwrap_or_default()
    }
}
