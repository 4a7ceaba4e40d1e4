//! One module per command.

pub mod baseline;
pub mod check;
pub mod diff;
pub mod doctor;
pub mod inject;
pub mod merge;
pub mod publish;
pub mod report;
pub mod run;
