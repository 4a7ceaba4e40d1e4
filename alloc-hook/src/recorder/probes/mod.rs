//! Looking at requests, or failing them, on behalf of a test, of `inject` or of a memory limit.

mod addresses;
mod crash;
#[cfg(retry_coverage_preload)]
pub mod damage;
#[cfg(feature = "recorder")]
mod fallible;
pub mod injection;
pub mod limit;
pub mod refusal;
#[cfg(feature = "recorder")]
mod site_names;
mod tracker;
pub mod tracking;

#[cfg(feature = "recorder")]
pub use site_names::name_sites;
