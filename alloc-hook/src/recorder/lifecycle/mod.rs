//! Starting the recorder at the first allocation, and finishing it at exit.

#[cfg_attr(retry_coverage_preload, path = "no_csv.rs")]
mod csv;
mod finish;
mod start;

#[cfg(retry_coverage_preload)]
pub use finish::{around_exec, at_exit, may_finish};
pub use start::{SHARED_STD, is_std_shared, start_once};
