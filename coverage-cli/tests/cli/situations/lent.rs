//! `run` lends its optimised recorder to a dev build, which records the same without it.

use crate::support::{Sandbox, build_tests};

const ENGINE: &str = r#"
use std::hint::black_box;
pub fn grow() -> Vec<u64> { let mut rows = black_box(vec![0; 100]); rows.reserve_exact(900); rows }
#[test] fn loads() {
    black_box(grow());
    let maps = retry_coverage::ignore(|| std::fs::read_to_string("/proc/self/maps").unwrap());
    println!("borrowed: {}", maps.contains("memfd:retry-coverage"));
}"#;

#[test]
fn a_dev_build_borrows_the_recorder_and_records_the_same_as_one_that_cannot() {
    let sandbox = Sandbox::new();
    build_tests(&sandbox, ENGINE, &[]);
    for (wrapper, is_borrowed) in [("", true), ("env RETRY_COVERAGE_INTERNAL_LENT=/gone", false)] {
        let run = sandbox.cli(&format!("run -- {wrapper} ./tests --nocapture")).exits(0);
        run.prints(&format!("borrowed: {is_borrowed}")).omits("warning");
        let report = sandbox.report("out.csv");
        assert_eq!(report.figures("engine::grow"), [2, 8000]);
        assert_eq!(report.site("engine::grow")["test"], "loads");
    }
}
