//! A CSV may be gzip, and a report's files stay small.

use std::fs;
use std::io::Read;

use flate2::read::MultiGzDecoder;

use crate::support::{Sandbox, csv, device_alloc, row, workload};

fn unzipped(sandbox: &Sandbox, name: &str) -> String {
    let mut text = String::new();
    MultiGzDecoder::new(fs::File::open(sandbox.path(name)).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

#[test]
fn run_merge_and_the_recorder_write_gzip_by_the_name() {
    let child = workload(|| device_alloc(4096));
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        child.recorded(&sandbox).env("RETRY_COVERAGE_OUT", "direct.csv.gz").exits(0);
        child.under(sandbox.cli("run -o run.csv.gz --")).exits(0);
    }
    sandbox.cli("merge direct.csv.gz run.csv.gz -o all.csv.gz").exits(0);
    for (name, count) in [("direct.csv.gz", 2), ("run.csv.gz", 1), ("all.csv.gz", 3)] {
        assert_eq!(unzipped(&sandbox, name).matches("call_stack").count(), 1);
        let report = sandbox.report(name);
        assert_eq!(
            (report.figures("device_alloc"), report.is_complete()),
            ([count, count * 4096], true)
        );
    }
}

#[test]
fn damaged_gzip_keeps_its_rows_and_does_not_look_whole() {
    let sandbox = Sandbox::with_rows(&[row("db::scan (src/scan.rs:7)", 9)]);
    sandbox.cli("merge out.csv -o out.csv.gz").exits(0);
    let whole = fs::read(sandbox.path("out.csv.gz")).unwrap();
    sandbox.write("out.csv.gz", &whole[..whole.len() - 4]);
    sandbox.cli("check out.csv.gz --fail-under 0").exits(4).tells("cut short");
    assert_eq!(sandbox.report("out.csv.gz").figures("scan"), [1, 9]);
    sandbox.write("plain.csv.gz", sandbox.read("out.csv"));
    sandbox.cli("report plain.csv.gz").exits(4).tells("take `.gz` off");
}

#[test]
fn many_stacks_give_small_files_with_exact_totals_and_a_hint_at_gzip() {
    let name = "x".repeat(400);
    let stack = |at: u64| {
        let callers =
            (0..26).map(|depth| format!(" -> db::{name}{}_{depth} (src/b.rs:1)", at >> depth & 1));
        format!("db::site (src/a.rs:1){}", callers.collect::<String>())
    };
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", csv(&Vec::from_iter((1..=2000).map(|at| row(&stack(at), at)))));
    sandbox.cli("report out.csv").exits(0).tells("out.csv.gz").tells("of 2,000 stacks left out");
    let folded = sandbox.report_file("uncovered_allocations_HOST.folded");
    let widths =
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(widths.sum::<u64>(), 2000 * 2001 / 2);
    assert!(
        folded.len() < 4_000_000 && folded.contains("[callers of small stacks left out];db::site")
    );
    assert!(folded.lines().any(|line| line.ends_with(" 2000") && line.contains(&name)));
}

#[test]
fn stacks_that_all_differ_in_their_call_keep_only_their_site() {
    let name = "f".repeat(2000);
    let stack = |at| {
        format!(
            "dep::{name}{at} (dep-1.0.0/a.rs:1) -> db::site (src/a.rs:1) -> db::a (src/a.rs:2) -> db::b (src/a.rs:3)"
        )
    };
    let sandbox = Sandbox::with_rows(&Vec::from_iter((1..=4000).map(|at| row(&stack(at), at))));
    sandbox.cli("report out.csv").exits(0);
    let folded = sandbox.report_file("uncovered_allocations_HOST.folded");
    let widths =
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(widths.sum::<u64>(), 4000 * 4001 / 2);
    assert!(folded.len() < 3_100_000 && folded.contains("left out];db::site "), "{}", folded.len());
}
