//! A test binary that lacks `install!()`.

#![cfg(all(feature = "recorder", target_os = "linux"))]

mod support;

use retry_coverage::{assert_holds_at_most, assert_no_uncovered_above};
use support::failure;

#[test]
fn an_assertion_that_can_see_nothing_fails_and_gives_the_mend() {
    for assertion in [assert_holds_at_most, assert_no_uncovered_above] {
        let assertion: fn(usize, fn()) = assertion;
        let message = failure(|| assertion(usize::MAX, || ()));
        assert!(message.contains("put `retry_coverage::install!();`"), "{message}");
    }
}
