//! Ranking by memory held, and gating on the gap and on leaks, with recorded data.

use std::hint::black_box;
use std::mem;

use retry_coverage::{Kind, label, record_free, record_release, record_reserve};

use crate::support::{Sandbox, row, workload};

const MIB: usize = 1 << 20;

#[inline(never)]
fn hold(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

#[inline(never)]
fn churn(pieces: usize, bytes: usize) {
    for _ in 0..pieces {
        black_box(Vec::<u8>::with_capacity(bytes));
    }
}

#[inline(never)]
fn leak(bytes: usize) {
    mem::forget(black_box(Vec::<u8>::with_capacity(bytes)));
}

/// A sandbox whose `out.csv` was recorded from `body`.
fn recorded(body: impl FnOnce()) -> Sandbox {
    let workload = workload(body);
    let sandbox = Sandbox::new();
    workload.recorded(&sandbox).exits(0);
    sandbox
}

#[track_caller]
fn assert_first(sandbox: &Sandbox, flags: &str, function: &str) {
    let report = sandbox.report(&format!("out.csv {flags}"));
    assert!(report.functions()[0].ends_with(function), "{flags}: {:?}", report.functions());
}

#[test]
fn holding_8_mib_outranks_allocating_and_freeing_1_gib() {
    let sandbox = recorded(|| {
        let _held = hold(8 * MIB);
        churn(16 << 10, 64 << 10);
    });
    let table = sandbox.cli("report out.csv").exits(0).stdout;
    assert!(table.find("::hold").unwrap() < table.find("::churn").unwrap(), "{table}");
    let report = sandbox.last_report();
    assert_eq!(report.site("::hold")["peak_bytes"], 8 * MIB);
    assert_eq!(report.site("::churn")["peak_bytes"], 64 << 10);
    assert_eq!(report.figures("::churn"), [16 << 10, 1 << 30]);
    for (sort, first) in [("bytes", "::churn"), ("count", "::churn"), ("largest", "::hold")] {
        assert_first(&sandbox, &format!("--sort {sort}"), first);
    }
}

#[test]
fn sorting_by_gap_finds_what_was_held_with_nothing_reserved() {
    let sandbox = recorded(|| {
        record_reserve("sort", 32 * MIB);
        drop(hold(32 * MIB));
        record_release("sort", 32 * MIB);
        churn(1, 4 * MIB);
    });
    assert_first(&sandbox, "", "::hold");
    assert_first(&sandbox, "--sort gap", "::churn");
    let report = sandbox.last_report();
    assert_eq!(report.site("::churn")["gap_bytes"], 4 * MIB);
    assert_eq!(report.site("::hold")["gap_bytes"], 0);
}

#[test]
fn max_gap_fails_above_the_limit_and_names_the_label() {
    let sandbox = recorded(|| {
        // The process's own gap stays at zero, so the label alone decides.
        record_reserve("cache", 64 * MIB);
        label("window", || {
            record_reserve("window", 2 * MIB);
            drop(hold(10 * MIB));
        });
    });
    sandbox.cli("check out.csv --max-gap 8MiB").exits(0);
    (sandbox.cli(&format!("check out.csv --max-gap {}", 8 * MIB - 1)).exits(1))
        .prints("label \"window\" reached 8.0 MiB")
        .omits("the process");
}

#[test]
fn max_gap_sees_memory_with_no_label() {
    let sandbox = recorded(|| drop(hold(10 * MIB)));
    sandbox.cli("check out.csv --max-gap 8MiB").exits(1).prints("gap of the process");
    sandbox.cli("check out.csv --max-gap 12MiB").exits(0);
}

#[test]
fn a_leak_is_listed_apart_and_gates_only_when_asked() {
    let sandbox = recorded(|| {
        label("query", || {
            (0..3).for_each(|_| leak(MIB));
            churn(1, MIB);
        });
        mem::forget(hold(MIB));
    });
    sandbox.cli("report out.csv").exits(0).prints("Leaked");
    let report = sandbox.last_report();
    let leaks = Vec::from_iter(report.sites().iter().filter(|site| site["status"] == "leaked"));
    let [leak] = leaks[..] else { panic!("{leaks:#?}") };
    assert!(leak["function"].as_str().unwrap().ends_with("::leak"), "{leak}");
    assert_eq!([&leak["count"], &leak["bytes"]], [3, 3 * MIB]);
    assert_eq!(leak["labels"][0], "query");

    sandbox.cli("baseline out.csv -o baseline.toml").exits(0);
    sandbox.cli("check out.csv --baseline baseline.toml").exits(0);
    sandbox.cli("check out.csv --fail-on-leaks").exits(1).prints("::leak").omits("::churn");
}

#[test]
fn memory_freed_after_its_label_ends_is_no_leak() {
    let sandbox = recorded(|| drop(label("query", || hold(MIB))));
    sandbox.cli("check out.csv --fail-on-leaks").exits(0);
}

#[test]
fn unknown_frees_and_over_releases_are_warnings() {
    let sandbox = recorded(|| {
        record_free(Kind::Device, 0x1000);
        record_release("sort", 1);
    });
    (sandbox.cli("report out.csv").exits(0))
        .tells("record_free was given an address that was not live")
        .tells("record_release was given more than its consumer had reserved");
    assert!(sandbox.last_report().is_complete());
}

#[test]
fn a_csv_without_held_bytes_ranks_by_bytes_and_cannot_answer_max_gap() {
    let sandbox = Sandbox::with_rows(&[
        row("db::scan (src/scan.rs:7)", 1024),
        row("db::sort (src/sort.rs:41)", 2048).with("max_bytes", 8),
    ]);
    let report = sandbox.report("out.csv");
    assert_eq!(report.functions(), ["db::sort", "db::scan"]);
    assert!(report.site("sort")["peak_bytes"].is_null());
    assert!(report.site("sort")["gap_bytes"].is_null());
    let outcome = sandbox.cli("check out.csv --max-gap 1GiB").exits(4);
    assert!(outcome.to_string().contains("--max-gap needs `usage` rows"), "{outcome}");
}

#[test]
fn many_small_leaks_gate_even_without_stacks_or_below_the_allowed_size() {
    let leaks = workload(|| label("query", || (0..100).for_each(|_| leak(512))));
    let sandbox = Sandbox::new();
    leaks.recorded(&sandbox).env("RETRY_COVERAGE_MIN_SIZE", "1KiB").exits(0);
    sandbox.cli("check out.csv --fail-on-leaks --allow-below 1KiB").exits(1).prints("leaked");
}

#[test]
fn an_ignored_reserve_hides_no_gap_and_unreserved_device_memory_is_none() {
    let sandbox = recorded(|| {
        retry_coverage::ignore(|| record_reserve("fixture", 8 << 20));
        crate::support::device_alloc(32 << 20);
        drop(hold(2 << 20));
    });
    sandbox.cli("check out.csv --max-gap 1MiB").exits(1).omits("DEVICE");
    sandbox.cli("check out.csv --max-gap 3MiB").exits(0);
}

#[test]
fn a_killed_process_leaves_a_peak_that_no_one_stack_shows_and_its_resident_memory() {
    let workload = workload(|| {
        black_box([hold(8 * MIB), black_box(vec![1; 8 * MIB])]);
        std::process::abort();
    });
    let sandbox = Sandbox::new();
    workload.under(sandbox.cli("run --")).exits(3);
    sandbox.cli("report out.csv").exits(0).prints("≥16.0 MiB  HOST (whole process)");
    assert!(sandbox.last_report().0["kinds"]["HOST"]["resident_bytes"].as_u64() > Some(0));
}
