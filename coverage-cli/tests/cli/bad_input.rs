//! Missing or damaged data never looks clean.

use crate::support::{Row, Sandbox, csv, row};

fn two_sites() -> String {
    csv(&[row("db::scan (src/scan.rs:7)", 111), row("db::sort (src/sort.rs:41)", 222)])
}

#[test]
fn a_file_without_data_exits_4_and_names_the_likely_causes() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.csv", "");
    sandbox.write("header.csv", "kind,call_stack\n");
    sandbox.write("other.csv", "name,age\nx,3\n");
    sandbox.write("binary.csv", [0x7f, 0, 0x80, 0xff, b'\n', 1]);
    for name in ["missing.csv", "empty.csv", "header.csv", "other.csv", "binary.csv"] {
        let outcome = sandbox.cli(&format!("report {name}")).exits(4);
        assert_eq!(outcome.tells(name).tells("not linked").tells("not set").stdout, "");
    }
    assert!(!sandbox.path("retry-coverage-report").exists());
}

#[test]
fn a_path_that_cannot_be_read_exits_4() {
    let sandbox = Sandbox::new();
    sandbox.write("shards/1.csv", two_sites());
    sandbox.cli("report shards").exits(4).tells("shards is a folder");
    sandbox.cli("report shards/1.csv/x.csv").exits(4).tells("cannot open shards/1.csv/x.csv");
}

#[test]
fn an_output_that_cannot_be_written_exits_4() {
    let sandbox = Sandbox::with_rows(&[]);
    sandbox.cli("report out.csv -o out.csv/report").exits(4).tells("out.csv/report");
    sandbox.cli("merge out.csv -o absent/all.csv").exits(4).tells("absent/all.csv");
}

#[test]
fn a_bad_row_is_named_and_costs_no_other_even_after_a_merge() {
    for (good, bad) in [("111", "many"), ("111", "-1"), ("\"HOST\",\"111\"", "\"DISK\",\"111\"")] {
        let sandbox = Sandbox::new();
        sandbox.write("out.csv", two_sites().replace(good, bad));
        sandbox.cli("merge out.csv -o merged.csv").exits(0);
        for words in ["report out.csv", "report merged.csv"] {
            sandbox.cli(words).exits(0).tells("out.csv, line 3").prints("INCOMPLETE");
            assert_eq!(sandbox.last_report().functions(), ["db::sort"]);
        }
    }
}

#[test]
fn a_file_cut_at_any_point_does_not_pass_for_whole() {
    let (sandbox, text) = (Sandbox::new(), two_sites());
    let line_ends = text.match_indices('\n').flat_map(|(end, _)| [end - 1, end + 1]);
    for cut in (0..text.len()).step_by(13).chain(line_ends).filter(|&cut| cut < text.len() - 1) {
        let outcome = sandbox.cli("report -").stdin(&text[..cut]).ends();
        let is_flagged = outcome.status.code() == Some(4) || outcome.stdout.contains("INCOMPLETE");
        assert!(is_flagged, "{:?}: {outcome}", &text[..cut]);
    }
}

#[test]
fn rows_appended_after_a_cut_are_kept() {
    let (sandbox, text) = (Sandbox::new(), two_sites());
    let later = text.split_once('\n').unwrap().1;
    sandbox.write("out.csv", format!("{}\n{later}", &text[..text.find("sort.rs").unwrap()]));
    sandbox.cli("report out.csv").exits(0).tells("line 4").tells("cut short");
    let report = sandbox.last_report();
    assert_eq!([report.figures("scan"), report.figures("sort")], [[2, 222], [1, 222]]);
    assert!(!report.is_complete());
}

#[test]
fn a_file_saved_by_a_spreadsheet_gives_the_same_report() {
    let (sandbox, text) = (Sandbox::new(), two_sites());
    sandbox.write("out.csv", &text);
    let expected = sandbox.report("out.csv").0;
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [utf16, marked.into_bytes(), text.replace(',', ";").into_bytes()] {
        sandbox.write("out.csv", saved);
        assert_eq!(sandbox.report("out.csv").0, expected);
    }
}

#[test]
fn a_later_release_may_add_columns_and_statuses_but_not_change_the_format() {
    let rows = [row("db::f (src/lib.rs:1)", 8).with("colour", "red"), Row::event("spilled")];
    let sandbox = Sandbox::with_rows(&rows);
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    sandbox.cli("report merged.csv").exits(0).prints("db::f").tells("unknown status \"spilled\"");
    sandbox.write("out.csv", csv(&rows).replace(",1\n", ",2\n"));
    sandbox.cli("report out.csv").exits(4).tells("upgrade");
}
