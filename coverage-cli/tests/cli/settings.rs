//! A flag beats the environment, which beats `retry-coverage.toml`.

use crate::support::{Sandbox, row};

fn sandbox(settings: &str) -> Sandbox {
    let stack = "a::f (a/lib.rs:1) -> b::f (b/lib.rs:1) -> c::f (c/lib.rs:1) -> d::f (d/lib.rs:1)";
    let sandbox = Sandbox::with_rows(&[row(stack, 8)]);
    sandbox.write("retry-coverage.toml", settings);
    sandbox
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let sandbox = sandbox("own = ['b']");
    sandbox.cli("report out.csv").exits(0).prints("b::f");
    sandbox.cli("report out.csv").env("RETRY_COVERAGE_OWN", "c").exits(0).prints("c::f");
    sandbox.cli("report out.csv --own d").env("RETRY_COVERAGE_OWN", "c").exits(0).prints("d::f");
}

#[test]
fn the_nearest_file_applies_unless_another_is_named() {
    let sandbox = sandbox("skip = ['a']");
    sandbox.write("member/other.toml", "own = ['d']");
    let below = |words| sandbox.cli(words).in_folder(sandbox.path("member"));
    below("report ../out.csv").exits(0).prints("b::f");
    below("report ../out.csv --config other.toml").exits(0).prints("d::f");
    sandbox.write("member/retry-coverage.toml", "own = ['c']");
    below("report ../out.csv").exits(0).prints("c::f");
}

#[test]
fn sort_chooses_the_ranking_and_the_most_held_is_the_default() {
    let site = |name, bytes| row(&format!("db::{name} (src/a.rs:1)"), bytes).with("peak_bytes", 1);
    let sandbox = Sandbox::with_rows(&[
        site("held", 50).with("peak_bytes", 50),
        site("bytes", 900).with("count", 9).with("max_bytes", 100),
        site("count", 40).with("count", 40).with("max_bytes", 1),
        site("largest", 500),
        site("gap", 30).with("gap_bytes", 30),
        site("most", 600).with("max_bytes", 20).with("most_bytes", 600),
    ]);
    assert_eq!(sandbox.report("out.csv").functions()[0], "db::most");
    sandbox.write("retry-coverage.toml", "sort = 'count'");
    assert_eq!(sandbox.report("out.csv").functions()[0], "db::count");
    for weight in ["most", "held", "bytes", "largest", "gap"] {
        let report = sandbox.report(&format!("out.csv --sort {weight}"));
        assert_eq!(report.functions()[0], format!("db::{weight}"));
    }
}

#[test]
fn bad_settings_exit_2_and_name_the_file_and_the_cause() {
    for (text, cause) in [("onw = []", "onw"), ("sort = 'size'", "size"), ("own = [", "line 1")] {
        sandbox(text).cli("report out.csv").exits(2).tells("retry-coverage.toml").tells(cause);
    }
    sandbox("").cli("report out.csv --config absent.toml").exits(2).tells("absent.toml");
}

#[test]
fn a_value_may_be_quoted_or_in_another_case() {
    let sandbox = sandbox("sort = 'HELD'\ninclude_tests = 'TRUE'");
    sandbox.write(
        "old.toml",
        "format = '1'\n[[site]]\nfunction = 'a::f'\nkind = 'host'\nmax_bytes = '8'",
    );
    sandbox.cli("check out.csv --baseline old.toml").exits(0);
    sandbox.cli("report out.csv --sort Bytes").exits(0);
}
