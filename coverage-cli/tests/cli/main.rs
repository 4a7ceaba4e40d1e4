//! The `retry-coverage` binary, as a user runs it.

mod bad_input;
mod builds;
mod cuda;
mod damage;
mod doctor;
mod endings;
mod failures;
mod formats;
mod gate;
mod gate_builds;
mod gate_changes;
mod gate_kinds;
mod gate_since;
mod growth;
mod help;
mod inject;
mod inject_options;
mod journals;
mod jvm;
mod limits;
mod memory;
mod memory_model;
mod merge;
mod most;
mod named_scopes;
mod output;
mod preload;
mod proof;
mod publish;
mod report;
mod run;
mod saved;
mod scope_audit;
mod settings;
mod sites;
mod situations;
mod small_files;
mod support;
mod test_code;
mod unsaved;

// For `support::workload`, which runs this binary again with recording on.
retry_coverage::install!();
