//! A campaign of failure injection.
//!
//! `survey` lists the requests of a first run, and `plan` orders them. `campaign` runs the trials and
//! their controls. `evidence` reads each run, `judge` gives its verdict, and `findings` sums them up.

mod call_paths;
pub mod campaign;
mod endings;
mod evidence;
pub mod findings;
mod judge;
pub mod plan;
mod store;
pub mod survey;

pub use evidence::has_fired;
pub use store::Store;
