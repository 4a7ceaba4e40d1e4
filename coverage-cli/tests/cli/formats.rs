//! Files that an earlier release wrote still open.

use crate::support::Sandbox;

pub const ROWS: &str = include_str!("../frozen/rows-1.csv");
const JOURNAL: &[u8] = include_bytes!("../frozen/process-1.journal");

#[test]
fn a_csv_of_format_1_opens_and_loses_nothing_in_a_merge() {
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", ROWS);
    let report = sandbox.report("out.csv");
    assert!(report.is_complete());
    assert_eq!(report.figures("engine::sort::merge"), [3, 12_288]);
    assert_eq!(report.figures("Upload>::go"), [2, 2 << 20]);
    assert_eq!(report.site("Upload>::go")["refused"], true);
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(sandbox.read("merged.csv"), ROWS);
}

#[test]
fn a_journal_of_format_1_opens_and_a_later_one_asks_for_an_upgrade() {
    let sandbox = Sandbox::new();
    sandbox.write("old.journal", JOURNAL);
    sandbox.cli("merge old.journal -o out.csv").exits(0);
    assert_eq!(sandbox.read("out.csv"), include_str!("../frozen/process-1.csv"));
    sandbox.write("new.journal", [b"retry-coverage\x04", &JOURNAL[15..]].concat());
    sandbox.cli("report new.journal").exits(4).tells("new.journal").tells("upgrade");
}

#[test]
fn a_csv_with_high_water_marks_and_test_code_opens_and_loses_nothing_in_a_merge() {
    let rows = include_str!("../frozen/rows-1-most.csv");
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", rows);
    let report = sandbox.report("out.csv");
    assert_eq!(report.site("engine::page")["most_bytes"], 3000);
    assert_eq!(report.site("engine::page")["on_failure"], "aborts");
    assert_eq!(report.site("engine::it")["in_test"], true);
    assert_eq!(report.aborting("engine::page")["most_bytes"], 500);
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(sandbox.read("merged.csv"), rows);
}

#[test]
fn a_journal_of_format_2_opens() {
    let sandbox = Sandbox::new();
    sandbox.write("old.journal", include_bytes!("../frozen/process-2.journal"));
    sandbox.cli("merge old.journal -o out.csv").exits(0);
    assert_eq!(sandbox.read("out.csv"), include_str!("../frozen/process-2.csv"));
}

#[test]
fn a_journal_of_format_3_opens_and_no_flipped_bit_goes_unnoticed() {
    use retry_coverage::format::journal::Journal;

    let whole = include_bytes!("../frozen/exec-3.journal");
    let sandbox = Sandbox::new();
    sandbox.write("old.journal", whole);
    let report = sandbox.report("old.journal").0;
    assert_eq!(report["kinds"]["HOST"]["covered"]["bytes"], 60);
    let is_clean = |bytes: &[u8]| Journal::parse(bytes).is_ok_and(|it| it.losses().count() == 0);
    assert!(is_clean(whole));
    for bit in 0..8 * whole.iter().rposition(|&byte| byte != 0).unwrap() {
        let mut damaged = *whole;
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(!is_clean(&damaged), "bit {bit}");
    }
}

#[test]
fn the_folder_of_a_run_that_was_not_saved_opens() {
    let frozen = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/unsaved-1/.");
    let sandbox = Sandbox::new();
    sandbox.command("cp").args(["-r", frozen, "."]).exits(0);
    sandbox.command("gzip").args(["-dr", "."]).exits(0);
    let report = sandbox.cli("report out.csv").exits(0);
    report.tells("lone is statically linked").tells("interrupted by SIGTERM");
    assert_eq!(sandbox.last_report().0["kinds"]["HOST"]["covered"]["bytes"], 60);
}

#[test]
fn a_preloaded_journal_and_its_csv_open() {
    let sandbox = Sandbox::new();
    sandbox.write("old.journal", include_bytes!("../frozen/preloaded-2.journal"));
    let rows = include_str!("../frozen/rows-1-preloaded.csv");
    sandbox.write("out.csv", rows);
    for input in ["old.journal", "out.csv"] {
        let host = &sandbox.report(input).0["kinds"]["HOST"];
        assert_eq!(host["covered"]["bytes"], 30_000, "{input}");
        assert_eq!(host["resident_bytes"], 3776512, "{input}");
    }
    assert_eq!(sandbox.last_report().site("page")["test"], "test_db.py::test_load");
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(sandbox.read("merged.csv"), rows);
}

#[test]
fn a_journal_and_a_csv_with_refusals_and_scope_audits_open() {
    let sandbox = Sandbox::new();
    sandbox.write("old.journal", include_bytes!("../frozen/limited-2.journal"));
    let rows = include_str!("../frozen/rows-1-limited.csv");
    sandbox.write("out.csv", rows);
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(sandbox.read("merged.csv"), rows);
    sandbox.cli("report out.csv").exits(0).prints("Survived 3 refusals");
    sandbox.cli("merge old.journal -o merged.csv").exits(0).omits("damaged");
    for text in [rows, &sandbox.read("merged.csv")] {
        for row in ["survived,3,,500000,", "held_then,1,600000,", "entered,1,5000,", "retries,1,"] {
            assert!(text.contains(row), "no {row} in {text}");
        }
    }
}

#[test]
fn a_journal_and_a_csv_with_a_labels_holders_and_anonymous_memory_open() {
    let (sandbox, rows) = (Sandbox::new(), include_str!("../frozen/rows-1-labelled.csv"));
    sandbox.write("old.journal", include_bytes!("../frozen/labelled-3.journal"));
    sandbox.write("out.csv", rows);
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(sandbox.read("merged.csv"), rows);
    sandbox.cli("merge old.journal -o merged.csv").exits(0).omits("damaged");
    let text = sandbox.read("merged.csv");
    for row in ["at_label_gap,1,,,q1,,,100000000,", "resident,1,,100474880,"] {
        assert!(text.contains(row), "no {row} in {text}");
    }
}

#[test]
fn a_verdict_file_of_either_format_opens_whole() {
    fn holds(all: &serde_json::Value, part: &serde_json::Value) -> bool {
        match part {
            serde_json::Value::Object(fields) => {
                fields.iter().all(|(key, it)| holds(&all[key], it))
            }
            serde_json::Value::Array(items) => {
                items.iter().enumerate().all(|(at, it)| holds(&all[at], it))
            }
            _ => all == part,
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", include_str!("../frozen/rows-1-limited.csv"));
    for (verdicts, detail) in [
        (include_str!("../frozen/verdicts-1-lines.json"), "/0/lines/2/verdict"),
        (include_str!("../frozen/verdicts-2.json"), "/1/lines/1/findings/0/leaks/0/bytes"),
    ] {
        sandbox.write("old.json", verdicts);
        sandbox.cli("report out.csv --verdicts old.json").exits(0);
        let frozen: serde_json::Value = serde_json::from_str(verdicts).unwrap();
        assert!(holds(&sandbox.last_report().0["verdicts"], &frozen["sites"]));
        assert!(frozen["sites"].pointer(detail).is_some());
    }
}

#[test]
fn a_csv_that_was_never_judged_opens_and_stays_so_through_a_merge() {
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", include_str!("../frozen/rows-1-unjudged.csv"));
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    for input in ["out.csv", "merged.csv"] {
        let report = sandbox.report(input);
        assert_eq!(report.0["judged"], false, "{input}");
        assert_eq!(report.figures("engine::page"), [1, 5000], "{input}");
    }
    assert!(sandbox.read("merged.csv").contains(",1798710222719776us,"));
}

#[test]
fn a_csv_with_unknown_blame_and_its_preloaded_baseline_open() {
    let (sandbox, rows) = (Sandbox::new(), include_str!("../frozen/rows-1-blame.csv"));
    sandbox.write("out.csv", rows);
    sandbox.write("base.toml", include_str!("../frozen/baseline-2-preloaded.toml"));
    assert_eq!(sandbox.report("out.csv").site("{iterator}")["blame"], "unknown");
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(sandbox.read("merged.csv"), rows);
    sandbox.cli("check out.csv --fail-on-aborts").exits(4);
    sandbox
        .cli("check out.csv --fail-on-aborts --baseline base.toml")
        .exits(0)
        .prints("3 accepted");
}
