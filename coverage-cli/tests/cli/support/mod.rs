//! What the tests share: a folder to run the binary in, CSVs made by hand, and recorded workloads.

mod csv;
mod git;
mod libraries;
mod outcome;
mod project;
mod sandbox;
mod workload;

pub use csv::{Row, csv, row};
pub use outcome::{Outcome, Report};
pub use project::{Project, build_and_test_command, build_tests, build_unedited_tests};
pub use sandbox::{Cmd, Sandbox};
pub use workload::{device_alloc, workload};
