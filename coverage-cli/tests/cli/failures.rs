//! What each site does when an allocation fails, inside a scope and outside.

use serde_json::{Value, json};

use crate::formats::ROWS;
use crate::preload::{compile, record};
use crate::support::{Project, Sandbox, build_tests, build_unedited_tests};

const ENGINE: &str = r#"
use std::{collections::HashMap, hint::black_box};
use retry_coverage::{scope, Kind};
#[inline(never)] fn push() { let mut all = Vec::new(); all.push(1_u64); black_box(all); }
#[inline(never)] fn boxed() { black_box(Box::new([1_u8; 77])); }
#[inline(never)] fn reserve() { let mut all = Vec::<u8>::new(); all.try_reserve(black_box(3000)).unwrap(); black_box(all); }
#[inline(never)] fn map() { let mut all = HashMap::<u8, u8>::new(); all.try_reserve(black_box(9)).unwrap(); black_box(all); }
#[inline(never)] fn raw() { black_box(unsafe { std::alloc::alloc(std::alloc::Layout::new::<u64>()) }); }
#[inline(never)] fn try_new() { black_box((0..black_box(9_u8)).map(|at| at + 1).collect::<Vec<_>>()); }
#[inline(never)] fn device() { retry_coverage::record_alloc(Kind::Device, 8, 8); black_box(1); }
#[inline(never)] fn mixed() {
    let mut all = Vec::<u8>::new(); all.try_reserve(black_box(9000)).unwrap(); black_box(all);
    black_box(vec![1_u8; black_box(5)]);
}
#[inline(never)] fn fatal() { black_box(Vec::<u8>::with_capacity(black_box(1000))); }
#[inline(never)] fn inner() { scope(fatal) }
#[inline(never)] fn outer() { scope(|| { reserve(); if retry_coverage::ignore(|| std::env::var_os("SAFE").is_none()) { inner() } }) }
#[test]
fn all() {
    if retry_coverage::ignore(|| std::env::var_os("SCOPES").is_none()) {
        push(); boxed(); reserve(); map(); raw(); try_new(); device(); mixed();
    } else {
        outer();
    }
}
"#;

fn engine(flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    build_tests(&sandbox, ENGINE, flags);
    sandbox
}

#[test]
fn each_site_and_line_says_what_a_failure_does_with_no_scope() {
    for flags in [
        &[][..],
        &["-Copt-level=3", "-Cdebuginfo=line-tables-only"],
        &["-Csymbol-mangling-version=v0"],
    ] {
        let sandbox = engine(flags);
        sandbox.cli("run -- ./tests").exits(0);
        let report = sandbox.report("out.csv");
        let of = |name: &str| report.site(&format!("::{name}"))["on_failure"].clone();
        assert_eq!(["push", "boxed", "try_new", "mixed"].map(of), ["aborts"; 4], "{flags:?}");
        assert_eq!(["reserve", "map"].map(of), ["returns"; 2], "{flags:?}");
        assert_eq!(["raw", "device"].map(of), [Value::Null, Value::Null], "{flags:?}");
        let lines = report.site("mixed")["lines"].as_array().unwrap().iter();
        let lines = Vec::from_iter(lines.map(|line| json!([line["line"], line["on_failure"]])));
        assert_eq!(lines, [json!([13, "returns"]), json!([14, "aborts"])]);

        let shown = sandbox
            .cli("report out.csv")
            .exits(0)
            .prints("no retry scopes; 4 of 7 uncovered sites");
        shown.prints("1. engine::boxed");
        let listed = sandbox.cli("report out.csv --on-failure aborts").exits(0);
        listed
            .prints("engine::push")
            .prints("aborts at line 14")
            .omits("engine::reserve")
            .omits("engine::device");
    }
}

#[test]
fn a_covered_request_that_aborts_is_listed_gated_and_keeps_the_badge_from_green() {
    let sandbox = engine(&[]);
    let publish = || sandbox.cli("publish out.csv --site site").exits(0);
    let is_green = || sandbox.read("site/coverage/badge.svg").contains("#1a7f37");
    sandbox.cli("run -- ./tests").env("SCOPES", "1").env("SAFE", "1").exits(0);
    sandbox.cli("check out.csv --fail-on-aborts").exits(0);
    sandbox.cli("baseline out.csv -o baseline.toml").exits(0);
    publish();
    assert!(is_green());

    sandbox.cli("run -- ./tests").env("SCOPES", "1").exits(0);
    let shown = sandbox.cli("report out.csv").exits(0).prints("100.0% of 3.9 KiB covered");
    shown.prints("75.0% can recover").prints("try_reserve(capacity)");
    let report = sandbox.last_report();
    assert_eq!(report.aborting("fatal")["most_bytes"], 1000);
    let stack = &report.0["nested"][0]["stacks"][0];
    assert!(
        stack["frames"][1].as_str().unwrap().starts_with("engine::fatal"),
        "{}",
        report.0["nested"]
    );
    assert_eq!(report.0["nested"][0]["stacks"].as_array().unwrap().len(), 1);
    publish().prints("1 aborting in a scope");
    assert!(!is_green());

    sandbox.cli("check out.csv --fail-on-aborts").exits(1).prints("engine::fatal");
    sandbox.cli("check out.csv --baseline baseline.toml").exits(0);
    sandbox
        .cli("check out.csv --baseline baseline.toml --fail-on-aborts --allow-total-below 1000")
        .exits(1);
    sandbox.cli("baseline out.csv -o baseline.toml").exits(0);
    sandbox
        .cli("check out.csv --baseline baseline.toml --fail-on-aborts --allow-total-below 0")
        .exits(0);
}

#[test]
fn data_that_cannot_tell_gets_no_verdict_on_aborts() {
    let sandbox = engine(&["-Cdebuginfo=0", "-Copt-level=3"]);
    sandbox.cli("run -- ./tests").env("SCOPES", "1").exits(0);
    sandbox.cli("check out.csv --fail-on-aborts").exits(4).prints("line-tables-only");
    sandbox.write("old.csv", ROWS);
    sandbox.cli("check old.csv --fail-on-aborts").exits(4).prints("record it again");
    let report = sandbox.report("old.csv");
    assert!(
        report.sites().iter().all(|site| site["on_failure"].is_null() && site["most_bytes"] != 0)
    );
}

#[test]
fn a_call_that_aborts_on_the_error_of_a_fallible_one_aborts() {
    let source = r#"use std::hint::black_box;
        #[inline(never)] fn exact() { let mut all = Vec::<u8>::new(); all.reserve_exact(black_box(5000)); black_box(all); }
        #[inline(never)] fn insert() { let mut all = std::collections::HashMap::new(); all.insert(1, [0_u8; 999]); black_box(all); }
        #[test] fn all() { retry_coverage::scope(|| (exact(), insert())); }"#;
    let sandbox = Sandbox::new();
    for flags in [&[][..], &["-Copt-level=3", "-Cdebuginfo=line-tables-only"]] {
        for build in [build_tests, build_unedited_tests] {
            build(&sandbox, source, flags);
            sandbox.cli("run -- ./tests").exits(0);
            let failed = sandbox.cli("check out.csv --fail-on-aborts").exits(1);
            failed
                .prints("aborts in a scope: engine::exact")
                .prints("aborts in a scope: engine::insert");
        }
    }
}

#[test]
fn an_unknown_inside_a_scope_gets_no_verdict_until_it_is_accepted() {
    let sandbox = Sandbox::new();
    let project = Project::new(&sandbox, "engine", "map.path = '../map'\n[workspace]");
    let map = "pub fn insert(all: &mut Vec<u8>) { if all.try_reserve_exact(9000).is_err() { all.reserve_exact(1) } }";
    project.add_package("../map", "map", "", map);
    project.write(
        "src/main.rs",
        "fn through() { map::insert(&mut Vec::new()) }
         fn raw() { std::hint::black_box(unsafe { std::alloc::alloc(std::alloc::Layout::new::<[u8; 9000]>()) }); }
         fn safe() { Vec::<u8>::new().try_reserve(9000).unwrap() }
         fn main() { retry_coverage::scope(|| (through(), raw(), safe())); }",
    );
    project.cargo(&["build"], &[]);
    project.report_on("engine");
    let open =
        project.cli("check ../out.csv --fail-on-aborts").exits(4).prints("2 allocations may abort");
    open.prints("engine::through at src/main.rs:1")
        .prints("engine::raw")
        .prints("inject")
        .omits("engine::safe");
    project.cli("baseline ../out.csv -o base.toml").exits(0);
    assert_eq!(sandbox.read("engine/base.toml").matches("unknown_in_scope").count(), 2);
    project.cli("check ../out.csv --fail-on-aborts --baseline base.toml").exits(0);
}

#[test]
fn new_aborts_where_no_caller_was_built_with_exceptions() {
    let sandbox = Sandbox::new();
    let fill = "void fill() { delete[] new char[5000]; }";
    compile(&sandbox, "fill.cpp", fill, "-c -fno-exceptions");
    for (flags, expected) in [("-fno-exceptions", json!("aborts")), ("", Value::Null)] {
        compile(
            &sandbox,
            "app.cpp",
            "void fill();\nint main() { fill(); }",
            &format!("fill.o -o app {flags}"),
        );
        assert_eq!(record(&sandbox, "./app").site("fill")["on_failure"], expected);
    }
}
