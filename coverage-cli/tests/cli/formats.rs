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
    sandbox.write("new.journal", [b"retry-coverage\x02", &JOURNAL[15..]].concat());
    sandbox.cli("report new.journal").exits(4).tells("new.journal").tells("upgrade");
}
