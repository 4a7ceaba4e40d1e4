//! The user's project. This is the only module that runs Cargo or Git, or parses source.

// The layers, from the top. Each imports only from those below it.
mod layout;

pub mod checkout;
pub mod history;
mod test_files;

mod sources;

mod cargo;
pub mod git;
mod outline;
pub mod statements;

mod impl_header;

pub use cargo::ask_ahead;
pub use layout::{Origin, Placed, Project};
pub use outline::Outline;
