//! The command line, and one module per command.

mod args;
mod baseline;
mod check;
mod damage;
mod diff;
mod doctor;
mod growth;
mod inject;
mod merge;
mod publish;
mod report;
mod run;

pub use args::Args;
