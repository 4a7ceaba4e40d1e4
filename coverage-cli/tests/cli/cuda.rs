//! CUDA capture that was asked for and did not happen never reads as clean.

use crate::support::{Sandbox, workload};

const NOTE: &str = "DEVICE capture was asked for and did not happen";

#[test]
fn missing_capture_shows_in_every_view_and_check_exits_4() {
    let child = workload(|| drop(std::hint::black_box(vec![0_u8; 100])));
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).env("RETRY_COVERAGE_OUT", "host.csv").exits(0).omits(NOTE);
    sandbox.cli("baseline host.csv -o base.toml").exits(0);
    sandbox.cli("check host.csv --baseline base.toml").exits(0);

    // The path keeps capture from starting even where the `cuda` feature and a GPU are present.
    let asked = child.recorded(&sandbox).env("RETRY_COVERAGE_CUDA", "1");
    let run = asked.env("RETRY_COVERAGE_CUPTI", "./absent.so").exits(0).tells(NOTE);
    assert_eq!(run.stderr.matches("warning").count(), 1, "{run}");

    let unknown = "its allocations are unknown";
    let report = sandbox.cli("report out.csv").exits(0).tells(NOTE).prints(unknown);
    report.omits("no allocations were recorded");
    let summary = sandbox.report_file("summary.md");
    assert!(summary.contains(NOTE) && summary.contains(unknown), "{summary}");
    assert!(sandbox.report_file("index.html").contains(NOTE));
    let picture = sandbox.report_file("uncovered_allocations_DEVICE.svg");
    assert!(picture.contains("incomplete"), "{picture}");
    let report = sandbox.last_report();
    assert!(!report.is_complete() && !report.sites().is_empty());

    sandbox.cli("check out.csv --baseline base.toml").exits(4).tells(NOTE);
}
