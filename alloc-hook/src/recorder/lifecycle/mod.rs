//! Starting the recorder at the first allocation, and finishing it at exit.

#[cfg_attr(retry_coverage_preload, path = "no_csv.rs")]
mod csv;
mod finish;
mod fork;
mod start;

#[cfg(retry_coverage_preload)]
pub use finish::{around_exec, at_exit, may_finish};
pub use start::{SHARED_STD, is_std_shared};

use super::runtime::{guard, mode};

/// Decides the mode if nobody has. True for the one call that has started recording.
pub fn start_once(is_wanted: bool) -> bool {
    start::start_once(is_wanted, fork::watch)
}

/// Every way into the recorder passes here first, as it may be a forked child's first.
#[inline(always)]
pub fn resume() {
    if crate::preloaded::IS_LIBRARY && mode::get().is_forked() && !guard::is_set() {
        fork::restart();
    }
}
