//! The symbolizer: from a journal's addresses to frames and rows. Library and CLI share it.
//!
//! It reads binaries and their debug info, and never a source file or a manifest. It is told every
//! journal first, so each binary is opened once and each address resolved once.
//!
//! Not public API. The CLI depends on the exact version of this crate.

#![allow(missing_docs)]

// The layers, from the top. Each imports only from those below it.
mod callers;
mod rows;

mod test_names;

mod resolver;
mod stack;

mod module;

mod cache;
mod look_up;

mod binary;
mod resolved;

mod defect;
mod failure;
pub mod iterators;
mod symbol;

mod role;

mod call;
mod elf;
mod names;
mod parallel;
mod paths;

pub use call::Call;
pub use callers::Callers;
pub use defect::Defect;
pub use module::Means;
pub use parallel::each_in_parallel;
pub use paths::{external, normal};
pub use resolver::Symbols;
pub use role::Role;
pub use rows::{fact_rows, rows, turn_into_rows};
pub use stack::Stack;
pub use symbol::{NodeSymbols, Symbol};
pub use test_names::name_tests;
