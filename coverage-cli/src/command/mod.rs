//! One module per command.

pub mod merge;
pub mod report;
pub mod run;
