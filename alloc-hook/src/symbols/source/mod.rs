//! What the project's files say about a place in a binary: whose it is, whether it is test code,
//! and which `impl` it is written in.

mod impls;
mod manifest;
mod paths;
mod test_code;
mod tokens;
mod workspace;

pub use impls::Impls;
pub use paths::{Paths, Place};
pub use test_code::TestCode;
pub use workspace::Workspace;
