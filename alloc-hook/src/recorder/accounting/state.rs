//! The one owner of every figure.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::budget::Budget;
use super::gauge::Gauges;
use super::high_water::marks::HighWater;
use super::high_water::moments::Moments;
use super::misuse::MisuseCounts;
use super::ownership::AddressMap;
use super::reservations::Reservations;
use super::table::Tables;
use crate::recorder::runtime::mode::Restart;
use crate::recorder::runtime::{Lock, Renewable};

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
    /// Those of patched allocators, spread by address so that threads seldom meet.
    #[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub foreign: [AddressMap; 64],
    #[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub members: [super::ownership::members::Members; 2],
    #[cfg(retry_coverage_preload)]
    pub mappings: super::ownership::mapped::Mappings,
    pub reservations: [Lock<Reservations>; 2],
    pub misuse: MisuseCounts,
    /// How many requests the allocator has refused.
    pub refusals: AtomicU64,
    /// The number of the test that pytest says it is running.
    pub announced_test: AtomicU32,
}

/// Lasts as long as the process. Gauges, marks and counts are atomics, and only its thread writes a table.
/// The list of tables, each map of blocks and each kind's reservations have a lock of their own.
pub static ACCOUNTS: Renewable<Accounts> = Renewable::new(fresh());

const fn fresh() -> Accounts {
    Accounts {
        gauges: Gauges::new(),
        budget: Budget::new(),
        high_water: HighWater::new(),
        moments: Moments::new(),
        tables: Tables::new(),
        blocks: [const { AddressMap::new() }; 2],
        #[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
        foreign: [const { AddressMap::new() }; _],
        #[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
        members: [const { super::ownership::members::Members::new() }; 2],
        #[cfg(retry_coverage_preload)]
        mappings: super::ownership::mapped::Mappings::new(),
        reservations: [const { Lock::new(Reservations::new()) }; 2],
        misuse: MisuseCounts::new(),
        refusals: AtomicU64::new(0),
        announced_test: AtomicU32::new(0),
    }
}

pub fn budget() -> &'static Budget {
    &ACCOUNTS.budget
}

/// Counts from zero, for the same test.
pub(super) fn renew(restart: &Restart) {
    let test = ACCOUNTS.announced_test.load(Relaxed);
    ACCOUNTS.renew(restart, fresh());
    ACCOUNTS.announced_test.store(test, Relaxed);
    ACCOUNTS.gauges.resident.books.start_from_here();
}

#[cfg(retry_coverage_preload)]
pub fn sample_resident() {
    ACCOUNTS
        .gauges
        .resident
        .sample_if_due(crate::recorder::runtime::settings::micros_since_start());
}
