//! A verdict for each line, `--uncovered`, and the control run.

use serde_json::Value;

use crate::inject::{campaign, verdicts};
use crate::support::{Project, Sandbox, build_tests};

/// A library that returns errors, and has no scope.
const DECODER: &str = r#"
use std::collections::TryReserveError as Error;
use std::hint::black_box;
pub fn frame() -> Result<usize, Error> {
    let mut palette = Vec::<u8>::new();
    palette.try_reserve_exact(16)?;
    let pixels = black_box(vec![0_u8; 1 << 20]);
    Ok(palette.capacity() + pixels.len())
}
pub fn header() -> Result<(), Error> { Vec::<u8>::new().try_reserve(black_box(30)) }
pub fn footer() -> Result<(), Error> { Vec::<u8>::new().try_reserve(black_box(20)) }
pub fn unwraps() { Vec::<u8>::new().try_reserve(black_box(40)).unwrap() }
pub fn caught() { Vec::<u8>::new().try_reserve(black_box(35)).unwrap() }
pub fn exits() { Vec::<u8>::new().try_reserve(black_box(45)).unwrap_or_else(|_| std::process::exit(9)) }
pub fn swallows() -> usize { Vec::<u8>::new().try_reserve(black_box(50)).map_or(0, |()| 50) }
pub fn asserted() -> bool { Vec::<u8>::new().try_reserve(black_box(25)).is_ok() }
pub fn complained() -> bool { Vec::<u8>::new().try_reserve(black_box(26)).is_ok() }
pub fn optional() { let _ = Vec::<u8>::new().try_reserve(black_box(60)); }
#[cfg(test)] mod tests {
    fn fixture() -> Vec<u8> { std::hint::black_box(vec![1; 100]) }
    #[test] fn frame() { fixture(); super::frame().unwrap(); }
    #[test] fn header() { super::header().expect("a header") }
    #[test] fn footer() -> Result<(), super::Error> { super::footer() }
    #[test] fn unwraps() { super::unwraps() }
    #[test] fn caught() { let _ = std::panic::catch_unwind(super::caught); }
    #[test] fn exits() { super::exits() }
    #[test] fn swallows() { assert_eq!(super::swallows(), 50) }
    #[test] fn asserted() { assert!(super::asserted(), "rows were lost"); }
    #[test] fn complained() { if !super::complained() { panic!("rows were lost") } }
    #[test] fn optional() { super::optional() }
    #[test] #[should_panic] fn panics_on_purpose() { panic!("expected") }
}"#;

#[test]
fn an_error_that_reaches_the_test_is_returned_and_a_panic_or_a_wrong_result_is_not() {
    let sandbox = Sandbox::new();
    build_tests(&sandbox, DECODER, &[]);
    sandbox.cli("inject -- ./tests").exits(4).tells("`--uncovered` needs no scope");
    let found = campaign(&sandbox.cli("inject --uncovered --format json -j2 -- ./tests").exits(1));
    assert_eq!(
        verdicts(&found),
        [
            "aborted frame",
            "failed swallows",
            "failed unwraps",
            "failed caught",
            "failed asserted",
            "unclear exits",
            "unclear complained",
            "returned header",
            "returned footer",
            "recovered optional",
        ]
    );
    let frame = found.site("::frame");
    let line = |it: &Value| format!("{} {} {}", it["line"], it["max_bytes"], it["verdict"]);
    assert_eq!(
        Vec::from_iter(frame["lines"].as_array().unwrap().iter().map(line)),
        ["8 1048576 \"aborted\"", "7 16 \"returned\""]
    );
    assert_eq!(frame["line"], 8);
    sandbox.cli("inject --uncovered --site exits -- ./tests").exits(4).tells("`--error-exit 9`");
    sandbox.cli("inject --uncovered --site exits --error-exit 9 -- ./tests").exits(0);

    let good = sandbox.cli("inject --uncovered --site header -- ./tests").exits(0);
    good.prints("1 of 1 uncovered line failed safely");
    let accept = |status: &str| {
        let site = format!("kind = 'HOST'\nfunction = 'engine::frame'\nstatus = '{status}'");
        sandbox.write("baseline.toml", format!("format = 1\n[[site]]\n{site}\n"));
        sandbox.cli("inject --uncovered --site frame --baseline baseline.toml -- ./tests")
    };
    accept("covered").exits(1);
    accept("uncovered").exits(0).prints("aborted (accepted)");
}

#[test]
fn a_harness_that_refuses_to_be_narrowed_spoils_no_verdict() {
    let sandbox = Sandbox::new();
    let manifest = "[lib]\ndoctest = false\n[[test]]\nname = 'own'\nharness = false\n[workspace]";
    let project = Project::new(&sandbox, "", manifest);
    let library = "#[cfg(test)] retry_coverage::install!();
        pub fn sound() { retry_coverage::with_retry(|| Vec::<u8>::new().try_reserve(30)).unwrap() }
        pub fn unsound() { retry_coverage::scope(|| Vec::<u8>::new().try_reserve(20)).unwrap() }
        #[test] fn both() { sound(); unsound() }";
    project.write("src/lib.rs", library);
    let harness = "retry_coverage::install!(); fn main() { assert_eq!(std::env::args().len(), 1) }";
    project.write("tests/own.rs", harness);
    project.cargo(&["test", "--no-run"], &[]);
    let inject = project.cli("inject --format json --timeout 50 --").args([env!("CARGO"), "test"]);
    let found = campaign(&inject.exits(1));
    assert_eq!(verdicts(&found), ["failed unsound", "recovered sound"]);
    assert!(found.sites().iter().all(|site| site["test"].is_null()), "{}", found.0);
}

#[test]
fn in_a_test_a_name_does_not_make_a_request_fallible() {
    let source = "
        use std::hint::black_box;
        pub struct Batch(pub Vec<u64>);
        impl Batch {
            #[inline(never)]
            pub fn try_new(rows: u64) -> Self { Self(black_box((0..rows).map(|row| row * 2).collect())) }
        }
        #[inline(never)]
        pub fn try_reserve(rows: usize) -> Vec<u8> { black_box(vec![1; rows]) }
        #[test] fn one_request_is_fallible() {
            let step = || {
                black_box((Batch::try_new(black_box(100)), try_reserve(black_box(100))));
                black_box(Vec::<u8>::new()).try_reserve(black_box(10))
            };
            let run = || retry_coverage::with_retry(step).unwrap();
            assert_eq!(retry_coverage::inject::fail_each_allocation(run), 1);
        }";
    let sandbox = Sandbox::new();
    for flags in [&["-Copt-level=3", "-Cdebuginfo=line-tables-only"][..], &[]] {
        build_tests(&sandbox, source, flags);
        sandbox.command("./tests").exits(0).prints("1 passed");
    }
}

#[test]
fn a_product_that_quits_unwinds_or_loses_data_has_not_returned_an_error() {
    let source = r#"
        macro_rules! ask { ($n:expr) => { Vec::<u8>::new().try_reserve(std::hint::black_box($n)) } }
        pub fn quits() { if ask!(40).is_err() { std::process::exit(0) } }
        pub fn unwinds() { if ask!(30).is_err() { std::panic::resume_unwind(Box::new(())) } }
        pub fn loses() -> Result<usize, ()> { Ok(ask!(20).map_or(0, |()| 20)) }
        pub fn sound() -> Result<(), ()> { ask!(10).map_err(drop) }
        #[cfg(test)] mod tests {
            #[test] fn quits() { super::quits() }
            #[test] fn unwinds() { super::unwinds() }
            #[test] fn loses() {
                let stored = super::loses()
                    .unwrap().min(99);
                std::num::NonZero::<usize>::try_from(stored).unwrap();
            }
            #[test] fn sound() {
                let outcome = Some(super::sound()).expect("one more");
                outcome.unwrap();
            }
        }"#;
    let sandbox = Sandbox::new();
    build_tests(&sandbox, source, &[]);
    let found = campaign(&sandbox.cli("inject --uncovered --format json -- ./tests").exits(1));
    assert_eq!(
        verdicts(&found),
        ["failed quits", "failed unwinds", "failed loses", "returned sound"]
    );
}

#[test]
fn a_status_is_a_returned_error_only_if_main_returned_one() {
    let sandbox = Sandbox::new();
    let source = r#"
        fn ask(n: usize) -> Result<(), std::collections::TryReserveError> { Vec::<u8>::new().try_reserve(n) }
        fn main() -> Result<std::process::ExitCode, std::collections::TryReserveError> {
            Vec::<u8>::new().try_reserve(20)?;
            Ok(u8::from(ask(10).is_err()).into())
        }"#;
    sandbox.write("retry-coverage.toml", "");
    sandbox.write("app.rs", source);
    sandbox.command("rustc").args(["-g", "app.rs"]).exits(0);
    let found = campaign(&sandbox.cli("inject --uncovered --format json -- ./app").exits(4));
    assert_eq!(verdicts(&found), ["unclear ask", "returned main"]);
}
