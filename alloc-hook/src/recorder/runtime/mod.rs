//! What code needs in order to run inside an allocator: the mode, the settings, a reentrancy
//! guard, locks, memory of its own, and a way to stop on an error.

pub mod guard;
pub mod health;
mod lock;
pub mod mode;
pub mod own_memory;
mod renewable;
pub mod settings;
pub mod variables;

pub use lock::Lock;
pub use renewable::Renewable;
