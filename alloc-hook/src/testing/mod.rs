//! What a test can ask of one closure: assertions on its allocations, and injected failures.

mod assert;
pub mod inject;

pub use assert::{
    assert_all_threads_hold_at_most, assert_holds_at_most, assert_no_uncovered_above,
};
