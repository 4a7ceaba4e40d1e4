//! Looking at requests, or failing them, on behalf of a test, of `inject` or of a memory limit.

mod fallible;
pub mod injection;
mod limit;
pub mod refusal;
mod site_names;
mod tracker;
pub mod tracking;

pub use site_names::name_sites;
