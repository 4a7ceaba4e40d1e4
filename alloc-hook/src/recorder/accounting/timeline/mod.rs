//! Live, reserved and resident bytes over time.

mod resident;
mod spans;

pub use resident::ResidentMemory;
pub use spans::Timeline;
