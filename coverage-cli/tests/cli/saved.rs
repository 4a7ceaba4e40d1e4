//! A file that went through a spreadsheet or an editor reads as the clean one, or names its fault.

use crate::formats::ROWS;
use crate::support::{Sandbox, csv, row};

const TWO_COLUMNS: &str =
    "kind,call_stack\nHOST,\"a.B.c(B.java:1) -> a.B.d(B.java:2)\"\nDEVICE,\"f<K, V>\"\n";

fn merged(text: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.cli("merge - -o out.csv").stdin(text).exits(0);
    sandbox.read("out.csv")
}

/// Joins each line's fields anew, after `edit`. The samples' only quoted commas have a space after them.
fn resaved(text: &str, separator: &str, edit: fn(&mut Vec<&str>)) -> String {
    let line = |line: &str| {
        let line = line.replace(", ", "\0");
        let mut fields = line.split(',').collect();
        edit(&mut fields);
        fields.join(separator).replace('\0', ", ") + "\n"
    };
    text.lines().map(line).collect()
}

#[test]
fn a_csv_means_the_same_however_it_was_saved() {
    for clean in [ROWS, TWO_COLUMNS] {
        let (expected, (header, rows)) = (merged(clean), clean.split_once('\n').unwrap());
        let separated = [";", "\t", ", ", " ; "].map(|mark| resaved(clean, mark, |_| ()));
        let others = [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\r"),
            clean.trim_end().into(),
            clean.replace('\n', "\n\n,,\n"),
            clean.replace("HOST", " host").replace("DEVICE", "Device "),
            format!("{}\n{rows}", header.to_uppercase().replace('_', " ")),
            format!("sep=,\n\"Nightly, 3 May\"\n\n{clean}"),
            format!("{header}\n\u{feff}{clean}{header}\n"),
            format!("{rows}{header}\n"),
            resaved(clean, ",", |fields| fields.reverse()),
            resaved(clean, ",", |fields| fields.insert(1, "\"note\"")),
        ];
        for saved in separated.into_iter().chain(others) {
            assert_eq!(merged(&saved), expected, "{saved}");
        }
    }
}

#[test]
fn a_merged_file_merges_to_itself() {
    let once = merged(
        "kind,call_stack,status\nHOST,b<fn()  -> a>,uncovered\nHOST,b<fn() -> a>,uncovered\nHOST,f,=later\n",
    );
    assert_eq!(merged(&once), once);
}

#[test]
fn files_of_different_columns_may_be_joined_by_cat() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", ROWS);
    sandbox.write("b.csv", TWO_COLUMNS);
    let expected = sandbox.report("a.csv b.csv").0;
    for joined in [[ROWS, TWO_COLUMNS], [TWO_COLUMNS, ROWS]] {
        sandbox.write("out.csv", joined.concat());
        assert_eq!(sandbox.report("out.csv").0, expected);
    }
}

#[test]
fn a_number_is_read_in_any_spelling_that_has_one_meaning() {
    let file = |bytes: &str| csv(&[row("f", 1).with("bytes", bytes)]);
    for bytes in
        ["1,200,000", "1.200.000", "1\u{a0}200\u{a0}000", "1200000.00", "1.2E+06", "1,2E+06"]
    {
        assert_eq!(merged(&file(bytes)), merged(&file("1200000")), "{bytes}");
    }
    for bytes in ["1,000", "1.000", "1.5", "0.500", "1,20", "1,200.000", "NaN", "inf", "1E+20"] {
        let cause = format!("line 3 was left out: bytes is \"\"{bytes}\"\"");
        assert!(merged(&file(bytes)).contains(&cause), "{bytes}");
    }
}

#[test]
fn an_ambiguous_file_names_the_line_and_the_cause() {
    let sandbox = Sandbox::new();
    let report = |text: &str| sandbox.cli("report -").stdin(text);
    report("kind,call_stack,Kind\n").exits(4).tells("line 1").tells("`kind` twice");
    report(&TWO_COLUMNS.replace('"', "")).exits(0).tells("line 3").tells("quote a field");
    sandbox.write("out.csv", b"kind,call_stack\nHOST,gr\xf6\xdfe\n");
    sandbox.cli("report out.csv").exits(0).tells("line 2").tells("save the file as UTF-8");
}

#[test]
fn a_stray_number_in_the_last_column_is_a_bad_line_and_no_later_format() {
    for line in
        ["Total,,,47,,,,,,,,,,,11", "HOST,f,uncovered,1,,,,,,,,HOST,g,uncovered,7,,,,,,,,,,,1"]
    {
        let sandbox = Sandbox::new();
        let outcome = sandbox.cli("report -").stdin(&format!("{ROWS}{line}\n")).exits(0);
        outcome.tells("line 13").prints("INCOMPLETE").prints("engine::sort::merge");
    }
}

#[test]
fn a_baseline_and_settings_saved_on_windows_give_the_same_verdict() {
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", ROWS);
    let settings = "# Größe\nskip = ['*::merge']\n";
    sandbox.write("retry-coverage.toml", settings);
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    let baseline = sandbox.read("base.toml");
    assert!(baseline.contains("engine::query"), "{baseline}");
    let utf16: fn(String) -> Vec<u8> =
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [String::into_bytes, utf16] {
        for (name, text) in [("retry-coverage.toml", settings), ("base.toml", &baseline)] {
            sandbox.write(name, encode(format!("\u{feff}{}", text.replace('\n', "\r\n"))));
        }
        sandbox.cli("check out.csv --baseline base.toml").exits(0);
    }
}

#[test]
fn a_space_that_does_not_break_still_separates_frames() {
    let text = "kind,call_stack\nHOST,a::f (a.rs:1) -> b::f (b.rs:2) -> c::f (c.rs:3)\n";
    for arrow in ["\u{a0}-> ", " ->\u{a0}", "\u{202f}->\u{202f}"] {
        assert_eq!(merged(&text.replace(" -> ", arrow)), merged(text));
    }
}
