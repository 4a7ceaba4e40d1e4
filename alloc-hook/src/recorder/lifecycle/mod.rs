//! Starting the recorder at the first allocation, and finishing it at exit.

mod finish;
mod start;

pub use start::{SHARED_STD, is_std_shared, start_once};
