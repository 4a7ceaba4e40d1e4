//! What comes in: CSV files, journals, verdict files, and the output of a recorded command.

pub mod checkout;
pub mod collector;
pub mod compact;
mod csv;
pub mod dataset;
pub mod git;
mod load;
pub mod recording;
mod save;
pub mod spark_rapids;
pub mod syntax;
pub mod verdicts;

pub use csv::{Found, NOT_LINKED};
pub use load::{Inputs, load, read_csv};
pub use save::{check_is_replaceable, save, suggest_gzip};
