//! Which frame is the site, and which sites are the same.

use crate::support::{Report, Sandbox, row};

/// The report on one allocation in each of `functions`, on different lines of one file.
fn report_on(functions: &[&str]) -> Report {
    let frames = functions.iter().zip(1..).map(|(name, line)| format!("{name} (src/a.rs:{line})"));
    Sandbox::with_rows(&Vec::from_iter(frames.map(|frame| row(&frame, 8)))).report("out.csv")
}

#[test]
fn hashes_closures_generics_and_the_mangling_do_not_change_a_site() {
    let spellings: [&[&str]; 7] = [
        &["db::sort", "db::sort::h0123456789abcdef", "db::sort::<u8>", "db::sort<fn(A) -> B>"],
        &["db::scan", "db::scan::{{closure}}", "db::scan::<u8>::{closure#1}::{closure#0}"],
        &["db::Table::push", "db::Table<T>::push", "<db::Table<alloc::vec::Vec<u8>>>::push"],
        &["db::Table::grow", "db::ops::<impl db::Table<T>>::grow", "<db::Table<u8>>::grow::<i8>"],
        &[
            "<db::Rows as core::convert::From>::from",
            "<db::Rows<T> as core::convert::From<U>>::from",
            "db::io::<impl core::convert::From<u8> for db::Rows<T>>::from",
        ],
        &["<&[_] as db::Key>::go", "<&[T] as db::Key>::go", "<&[u8] as db::Key>::go"],
        &["<[_; _] as db::Key>::go", "<[T; N] as db::Key>::go", "<[u8; 32] as db::Key>::go"],
    ];
    for names in spellings {
        let report = report_on(names);
        assert_eq!(report.functions(), [names[0]]);
        assert_eq!(report.site(names[0])["count"], names.len());
    }
}

#[test]
fn other_types_traits_and_modules_are_other_sites() {
    let names = ["<db::A as db::T>::f", "<db::A as db::U>::f", "<db::B as db::T>::f", "db::A::f"];
    assert_eq!(report_on(&names).functions(), names);
}

#[test]
fn kinds_differ_and_bare_names_are_told_apart_by_file() {
    let [scan, sort] = ["next (src/scan.rs:1)", "next (src/sort.rs:1)"].map(|frame| row(frame, 8));
    let sandbox = Sandbox::with_rows(&[scan, sort.clone(), sort.device()]);
    assert_eq!(sandbox.report("out.csv").functions(), ["next"; 3]);
}

#[test]
fn a_site_is_shown_at_its_worst_line() {
    let rows = [row("db::f (src/a.rs:1)", 8), row("db::f (src/a.rs:2)", 80)];
    assert_eq!(Sandbox::with_rows(&rows).report("out.csv").site("db::f")["line"], 2);
}

fn layered() -> Sandbox {
    let frames = [
        "alloc::vec::Vec<T>::with_capacity",
        "<db::Row as arrow_buffer::Fill>::fill (arrow-buffer-55.0.0/src/fill.rs:3)",
        "db::pool::Pool::take (src/pool.rs:5)",
        "<alloc::vec::Vec<u8> as db::Sort>::sort (src/exec/sort.rs:7)",
        "app::main (app/src/main.rs:9)",
    ];
    Sandbox::with_rows(&[row(&frames.join(" -> "), 8)])
}

#[test]
fn the_site_is_the_innermost_own_frame_that_is_not_skipped() {
    let sandbox = layered();
    for (flags, line) in [
        ("", 5),
        ("--own arrow*", 3),
        ("--own arrow_buffer", 3),
        ("--own db", 5),
        ("--own app", 9),
        ("--own src/exec/* --own app", 7),
        ("--skip *::Pool::*", 7),
        ("--skip db::pool", 7),
        ("--skip src/pool.rs --skip src/exec", 9),
        ("--own src --skip src/pool.rs", 7),
    ] {
        assert_eq!(sandbox.report(&format!("out.csv {flags}")).site("")["line"], line, "{flags}");
    }
}

#[test]
fn a_mistyped_pattern_is_named_and_does_not_look_clean() {
    let sandbox = layered();
    sandbox.cli("report out.csv --skip poool").exits(0).tells("\"poool\" matches no frame");
    sandbox.cli("report out.csv --own bd").exits(0).tells("\"bd\" matches no").prints("INCOMPLETE");
}

#[test]
fn a_function_that_is_inlined_in_one_place_is_still_one_site() {
    let stacks = ["engine::sort::merge (src/sort.rs:4)", "merge<u8> (src/sort.rs:4)"];
    let report = Sandbox::with_rows(&stacks.map(|stack| row(stack, 10))).report("out.csv");
    assert_eq!(report.functions(), ["engine::sort::merge"]);
}
