//! What `retry-coverage damage` needs of a program's files: each read, and each change before it is made.
//!
//! Under any other command, these functions only jump to libc's.

mod kept;
mod reads;
mod writes;

pub use reads::{mapped, watch_stdio};

use crate::recorder::lifecycle;
use crate::recorder::probes::damage;

/// Also starts the recording of a forked child.
fn is_watching() -> bool {
    damage::is_on() && {
        lifecycle::resume();
        true
    }
}
