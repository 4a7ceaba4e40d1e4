//! The figures: each key's counters, live and reserved bytes, their peaks, and who owns a block.
//!
//! `state` holds all of them. The files that it is made of define one kind of figure each, and the
//! others change them on behalf of the running code.

mod books;
mod budget;
pub mod charge;
mod counter;
mod engine;
pub mod fast_path;
#[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod foreign;
mod gauge;
mod high_water;
#[cfg(retry_coverage_preload)]
pub mod mappings;
mod misuse;
pub mod ownership;
mod pending;
mod reservations;
mod state;
#[cfg(retry_coverage_preload)]
pub mod suspects;
mod table;
pub mod thread;
mod timeline;
mod totals;
mod unspillable;

pub use charge::nested;
pub use engine::*;
#[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use foreign::{keep_foreign, members, take_foreign};
pub use misuse::Misuse;
pub use state::budget;
#[cfg(retry_coverage_preload)]
pub use state::sample_resident;
pub use thread::{current_test, live_bytes, renew};
pub use totals::write_totals;
pub use unspillable::{holding, scope_opens};
