//! Proof on code that has no scopes: a memory limit, and injection at uncovered lines.

mod limit;
mod lines;
