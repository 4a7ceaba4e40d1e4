//! Every format keeps a frame whole, and a user's text as text.

use std::hint::black_box;
use std::{fs, io};

use flate2::read::GzDecoder;
use retry_coverage::format::frame::Frame;
use serde_json::Value;

use crate::support::{Row, Sandbox, csv, row, workload};

const MARKUP: &str = "=\u{1b}[2J\0</script><img src=x>&\"'`|";

fn graph(sandbox: &Sandbox, ending: &str) -> String {
    sandbox.report_file(&format!("uncovered_allocations_HOST.{ending}"))
}

fn speedscope(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&graph(sandbox, "speedscope.json")).unwrap()
}

#[test]
fn a_semicolon_or_an_arrow_in_a_name_splits_no_frame() {
    let names = ["<[u8; 32] as db::T>::go", "db::call<fn(A) -> B>"];
    let stack = format!("{} (src/a.rs:1) -> {} (src/b.rs:2)", names[0], names[1]);
    let sandbox = Sandbox::with_rows(&[row(&stack, 8)]);
    sandbox.cli("merge out.csv -o out.csv").exits(0);
    assert_eq!(sandbox.report("out.csv").functions(), ["<[_; _] as db::T>::go"]);

    let profile = speedscope(&sandbox);
    let frame = |at: &Value| &profile["shared"]["frames"][at.as_u64().unwrap() as usize]["name"];
    let sample = profile["profiles"][0]["samples"][0].as_array().unwrap();
    assert_eq!(Vec::from_iter(sample.iter().rev().map(frame)), names);
    assert_eq!(graph(&sandbox, "folded").split(';').count(), 2);
    let svg = graph(&sandbox, "svg");
    let titles =
        Vec::from_iter(svg.split("<title>").skip(1).filter_map(|rest| rest.split_once('<')));
    assert!(
        titles.iter().any(|(title, _)| title.contains("u8") && title.contains("::go")),
        "{titles:?}"
    );
    assert!(titles.iter().any(|(title, _)| title.contains("fn(A) -&gt; B")), "{titles:?}");
    let sarif: Value = serde_json::from_str(&sandbox.report_file("report.sarif")).unwrap();
    let steps = &sarif["runs"][0]["results"][0]["codeFlows"][0]["threadFlows"][0]["locations"];
    assert_eq!(steps.as_array().unwrap().len(), 2);
    let pprof = fs::read(sandbox.path("retry-coverage-report/uncovered_allocations_HOST.pb.gz"));
    let mut bytes = Vec::new();
    io::copy(&mut GzDecoder::new(&*pprof.unwrap()), &mut bytes).unwrap();
    assert!(names.iter().all(|name| String::from_utf8_lossy(&bytes).contains(name)));
}

#[test]
fn arrows_that_share_a_space_split_no_frame() {
    let text = Frame { function: "f", file: Some("a -> -> b.rs"), line: Some(7) }.to_text();
    assert_eq!(text, "f (a → → b.rs:7)");
}

#[test]
fn markup_in_any_field_stays_text_in_every_command_and_file() {
    let marked = |row: Row| {
        ["label", "test", "package", "detail"]
            .iter()
            .fold(row, |row, column| row.with(column, MARKUP))
    };
    let site = row(&format!("{MARKUP} (src/{MARKUP}.rs:1)"), 8);
    let events = ["warning", "usage", MARKUP].map(Row::event);
    let rows = [site.clone().covered(), site.clone().with("status", "leaked"), site];
    let sandbox = Sandbox::with_rows(&Vec::from_iter(rows.into_iter().chain(events).map(marked)));
    sandbox.write("old.csv", "kind,call_stack\nHOST,db::old\n");
    sandbox.write("base.toml", "format = 1\n");
    for (words, code) in [
        ("report out.csv -o made", 0),
        ("check out.csv --baseline base.toml --github --allow-total-below 0", 1),
        ("diff old.csv out.csv -o made", 0),
        ("merge out.csv -o made/all.csv", 0),
        ("baseline out.csv -o made/base.toml", 0),
        ("check made/all.csv --baseline made/base.toml", 0),
    ] {
        let command = sandbox.cli(words).env("GITHUB_STEP_SUMMARY", "made/job.md");
        command.env("CLICOLOR_FORCE", "1").exits(code).omits("\u{1b}[2J").omits("\0");
    }
    for name in sandbox.files("made").iter().filter(|name| !name.ends_with(".gz")) {
        let text = sandbox.read(&format!("made/{name}"));
        assert!(!text.contains(['\u{1b}', '\0']), "{name}");
        match name.rsplit('.').next().unwrap() {
            "svg" | "html" => assert!(!text.contains("<img src=x"), "{name}"),
            "json" | "sarif" => drop(serde_json::from_str::<Value>(&text).unwrap()),
            "csv" => assert!(!text.contains(",=") && !text.contains(",\"="), "{text}"),
            // Each such span is fenced by two backticks, as the text holds one.
            "md" => {
                assert!(!text.split("``").step_by(2).any(|prose| prose.contains("<img")), "{text}")
            }
            _ => {}
        }
    }
}

#[test]
fn two_addresses_on_one_line_are_one_frame() {
    #[inline(never)]
    fn twice() {
        black_box((Vec::<u8>::with_capacity(100), Vec::<u8>::with_capacity(200)));
    }
    let child = workload(twice);
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).exits(0);
    assert_eq!(sandbox.report("out.csv").figures("twice"), [2, 300]);
    assert_eq!(sandbox.read("out.csv").matches("::twice").count(), 1);
    assert_eq!(graph(&sandbox, "folded").matches("::twice").count(), 1);
}

#[test]
fn many_stacks_are_all_in_speedscope_and_the_svg_says_what_it_left_out() {
    let sandbox = Sandbox::new();
    let rows: String =
        (0..20_000).map(|id| format!("HOST,db::f{} -> db::g{}\n", id % 200, id / 200)).collect();
    sandbox.write("out.csv", format!("kind,call_stack\n{rows}"));
    sandbox.report("out.csv");
    assert_eq!(speedscope(&sandbox)["profiles"][0]["samples"].as_array().unwrap().len(), 20_000);
    let svg = graph(&sandbox, "svg");
    assert!(svg.len() < 2 << 20 && svg.contains("left out"), "{}", svg.len());
}

#[test]
fn the_ten_annotations_that_github_shows_are_the_worst() {
    let sites =
        (1..=15).map(|at| row(&format!("db::f{at} (src/a.rs:{at})"), at * 7 % 16 * 100_000));
    let aborting =
        sites.clone().map(|site| site.with("status", "in_scope").with("on_failure", "aborts"));
    let sandbox = Sandbox::with_rows(&[row("db::old (src/b.rs:1)", 8)]);
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    let huge = aborting.take(1).map(|site| {
        site.with("bytes", 1 << 30)
            .with("max_bytes", 1 << 30)
            .with("call_stack", "db::huge (src/a.rs:99)")
    });
    sandbox.write("out.csv", csv(&Vec::from_iter(sites.chain(huge))));
    let check =
        sandbox.cli("check out.csv --baseline base.toml --fail-on-aborts --github").exits(1);
    let lines = check
        .stdout
        .lines()
        .filter_map(|it| it.strip_prefix("::error file=src/a.rs,line=")?.split(',').next());
    assert_eq!(Vec::from_iter(lines.take(4)), ["99", "9", "2", "11"]);
}
