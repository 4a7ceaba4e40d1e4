//! The `retry-coverage` binary, as a user runs it.

mod bad_input;
mod builds;
mod cuda;
mod doctor;
mod endings;
mod formats;
mod gate;
mod gate_builds;
mod help;
mod inject;
mod inject_options;
mod journals;
mod jvm;
mod limits;
mod memory;
mod memory_model;
mod merge;
mod output;
mod publish;
mod report;
mod run;
mod saved;
mod settings;
mod sites;
mod support;

// For `support::workload`, which runs this binary again with recording on.
retry_coverage::install!();
