//! What `retry-coverage damage` needs of a program's files: each read, and each change before it is made.
//!
//! Under any other command, these functions only jump to libc's.

mod kept;
mod reads;
mod writes;

pub use kept::start_keeping;
pub use reads::{mapped, watch_stdio};
