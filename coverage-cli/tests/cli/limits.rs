//! Input of any size is streamed, or refused with the limit that it broke.

use crate::support::{Cmd, Sandbox};

/// `report` with 32 MiB of heap, on a two-column CSV whose rows a shell command prints.
fn report_of(sandbox: &Sandbox, rows: &str) -> Cmd {
    let script = format!(r#"(echo kind,call_stack; {rows}) | (ulimit -d 32768; "$0" report -)"#);
    sandbox.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_retry-coverage")])
}

#[test]
fn repeated_rows_need_less_memory_than_their_file() {
    let sandbox = Sandbox::new();
    let rows = format!("yes 'HOST,db::scan (src/{}.rs:1)' | head -n 10000", "a".repeat(4000));
    report_of(&sandbox, &rows).exits(0);
    assert_eq!(sandbox.last_report().site("db::scan")["count"], 10_000);
}

#[test]
fn an_endless_line_is_refused() {
    report_of(&Sandbox::new(), "cat /dev/zero").exits(4).tells("line 2").tells("8 MiB");
}

#[test]
fn the_deepest_stack_is_reported_and_one_more_frame_is_refused() {
    let sandbox = Sandbox::new();
    let report = |frames| {
        sandbox
            .write("out.csv", format!("kind,call_stack\nHOST,{}", vec!["f"; frames].join(" -> ")));
        sandbox.cli("report out.csv")
    };
    report(16_384).exits(0).prints("1 uncovered site");
    assert!(sandbox.report_file("uncovered_allocations_HOST.svg").len() < 2 << 20);
    for frames in [16_385, 1_000_000] {
        report(frames).exits(4).tells("line 2").tells("16384 frames");
    }
}

#[test]
fn a_flood_of_bad_or_empty_lines_is_refused() {
    let sandbox = Sandbox::new();
    report_of(&sandbox, "yes x,y").exits(4).tells("10000 lines are bad").tells("with line 2");
    let script = r#"yes '' | "$0" report -"#;
    let empty = sandbox.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_retry-coverage")]);
    empty.exits(4).tells("lines hold no row");
}
