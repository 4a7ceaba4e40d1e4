//! Proof on code that has no scopes: a memory limit, and injection at uncovered lines.

mod c_library;
mod limit;
mod lines;
