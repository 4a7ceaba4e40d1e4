//! Live, reserved and resident bytes over time.

mod checkpoints;
mod resident;
mod spans;

pub use checkpoints::Checkpoints;
pub use resident::ResidentMemory;
pub use spans::Timeline;
