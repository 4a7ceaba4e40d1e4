//! Reading a CSV, however it was saved and wherever it was cut.

mod feed;
mod fields;
mod lines;
mod number;
mod reader;
mod superseded;

pub use reader::{Found, NOT_LINKED, read};
