//! The one owner of every figure.

use std::sync::atomic::{AtomicU32, AtomicU64};

use super::budget::Budget;
use super::gauge::Gauges;
use super::high_water::marks::HighWater;
use super::high_water::moments::Moments;
use super::misuse::MisuseCounts;
use super::ownership::AddressMap;
use super::reservations::Reservations;
use super::table::Tables;
use crate::recorder::runtime::Lock;

/// An array of two has an item for each kind.
pub struct Accounts {
    pub gauges: Gauges,
    /// Kept only under a limit.
    pub budget: Budget,
    pub high_water: HighWater,
    pub moments: Moments,
    pub tables: Tables,
    /// The blocks that have no trailer.
    pub blocks: [AddressMap; 2],
    pub reservations: [Lock<Reservations>; 2],
    pub misuse: MisuseCounts,
    /// How many requests the allocator has refused.
    pub refusals: AtomicU64,
    /// The number of the test that pytest says it is running.
    pub announced_test: AtomicU32,
}

/// Lasts as long as the process. Gauges, marks and counts are atomics, and only its thread writes a table.
/// The list of tables, each map of blocks and each kind's reservations have a lock of their own.
pub static ACCOUNTS: Accounts = Accounts {
    gauges: Gauges::new(),
    budget: Budget::new(),
    high_water: HighWater::new(),
    moments: Moments::new(),
    tables: Tables::new(),
    blocks: [const { AddressMap::new() }; 2],
    reservations: [const { Lock::new(Reservations::new()) }; 2],
    misuse: MisuseCounts::new(),
    refusals: AtomicU64::new(0),
    announced_test: AtomicU32::new(0),
};

pub fn budget() -> &'static Budget {
    &ACCOUNTS.budget
}
