//! Real changes to a real crate, judged against a baseline and against a Git revision.

use std::fs;
use std::sync::LazyLock;

use crate::support::{Cmd, Sandbox, build_tests, build_unedited_tests};

const ENGINE: &str = r#"use std::hint::black_box;
use retry_coverage::{Kind, ignore, record_alloc, record_free};

pub struct Table;
impl Table {
    pub fn insert(&self, value: &[u8]) -> usize {
        let stored = value.to_vec();
        let size = value.len();
        // more
        black_box((stored, size)).0.len()
    }
}

pub fn page(bytes: usize) -> Vec<u8> {
    vec![0; bytes]
}

pub fn write(table: &Table) {
    for _ in 0..100 {
        table.insert(&page(4096));
    }
}

pub fn cache() -> Vec<Box<[u8; 1000]>> {
    (0..entries()).map(|_| Box::new([0; 1000])).collect()
}
fn entries() -> usize { 100 }

pub fn upload() { record_alloc(Kind::Device, 8, 4096); record_free(Kind::Device, 8); }

// items

fn unless(variable: &str, step: impl FnOnce()) {
    if ignore(|| std::env::var_os(variable).is_none()) { step() }
}
fn recorded(step: impl FnOnce()) {
    if ignore(|| std::env::var_os("IGNORE").is_some()) { ignore(step) } else { step() }
}
#[test]
fn writes() { recorded(|| write(&Table)); }
#[test]
fn caches() { recorded(|| { black_box(cache()); unless("NO_GPU", upload) }); }
#[test]
fn idle() {}
"#;

const BASELINE: &str = "check out.csv --baseline base.toml";
const SINCE: &str = "check out.csv --since HEAD";

fn git(sandbox: &Sandbox, words: &str) -> Cmd {
    let git =
        sandbox.command("git").args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(words.split(' '))
}

fn record(sandbox: &Sandbox, source: &str) {
    build_unedited_tests(sandbox, source, &["-Awarnings"]);
    sandbox.cli("run -- ./tests").exits(0);
}

/// A checkout of [`ENGINE`], with its recording and its baseline. It is built once, and then copied.
fn committed() -> Sandbox {
    static FIRST: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
        let sandbox = Sandbox::new();
        record(&sandbox, ENGINE);
        sandbox.cli("baseline out.csv -o base.toml").exits(0);
        ["src/lib.rs", "Cargo.toml", "base.toml", "out.csv"]
            .map(|it| (it.into(), sandbox.read(it)))
            .into()
    });
    let sandbox = Sandbox::new();
    FIRST.iter().for_each(|(name, text)| sandbox.write(name, text));
    for words in ["init -q", "add src base.toml Cargo.toml", "commit -qm first"] {
        git(&sandbox, words).exits(0);
    }
    sandbox
}

fn edited(edits: &[(&str, &str)]) -> String {
    edits.iter().fold(ENGINE.to_owned(), |source, (old, new)| {
        assert!(source.contains(old), "{old}");
        source.replace(old, new)
    })
}

#[test]
fn each_harmful_change_fails_at_its_line_and_can_be_accepted() {
    let sandbox = committed();
    let baseline = sandbox.read("base.toml");
    let queue = "fn queue() { let (send, _keep) = std::sync::mpsc::channel(); for _ in 0..9999 { send.send([0_u8; 64]).unwrap(); } } // here";
    let changes: [(&str, &[(&str, &str)]); 6] = [
        (
            "new uncovered HOST site",
            &[
                ("// more", "copy(value);"),
                ("// items", "fn copy(it: &[u8]) { black_box(it.to_vec()); } // here"),
            ],
        ),
        ("new uncovered HOST site", &[("// more", "queue();"), ("// items", queue)]),
        ("new call of clone", &[("// more", "black_box(stored.clone()); // here")]),
        ("new call of to_vec", &[("// more", "black_box(value[..99].to_vec()); // here")]),
        ("new call of to_vec", &[("value.len();", "value.to_vec(); // here")]),
        (
            "engine::spare is a new caller",
            &[
                ("// more", "spare();"),
                ("// items", "fn spare() { black_box(page(4096)); } // here"),
            ],
        ),
    ];
    for (title, edits) in changes {
        let source = edited(edits);
        record(&sandbox, &source);
        let line = source.lines().position(|line| line.ends_with("// here")).unwrap() + 2;
        let failed = sandbox.cli(BASELINE).exits(1).prints(title).prints("Failed: 1 new");
        assert!(failed.stdout.contains(&format!("src/lib.rs:{line}")), "{line}: {failed}");
        let since = sandbox.cli(&format!("{SINCE} --github")).env("GITHUB_STEP_SUMMARY", "step.md");
        since.exits(1).prints(&format!("::error file=src/lib.rs,line={line},"));
        sandbox.cli("diff out.csv out.csv").exits(0).omits("fails");

        let (_, accept) = failed.stdout.split_once("accept it: retry-coverage ").unwrap();
        sandbox.cli(accept.lines().next().unwrap()).exits(0);
        sandbox.cli(BASELINE).exits(0);
        sandbox.write("base.toml", &baseline);
    }

    record(&sandbox, &edited(&[("{ 100 }", "{ 5000 }")]));
    sandbox.cli(BASELINE).exits(1).prints("high-water mark grew").prints("engine::cache");
}

#[test]
fn each_harmless_change_passes_and_is_named() {
    let sandbox = committed();
    fs::copy(sandbox.path("out.csv"), sandbox.path("old.csv")).unwrap();
    let page = "pub fn page(bytes: usize) -> Vec<u8> {\n    vec![0; bytes]\n}";
    let moved = format!("mod pages {{\n{page}\n}}\nuse pages::page;");
    let changes: [(&str, &[(&str, &str)]); 9] = [
        ("engine::page → engine::blank_page", &[("page(", "blank_page(")]),
        ("engine::Table::insert → engine::Store::insert", &[("Table", "Store")]),
        ("engine::page → engine::pages::page", &[(page, ""), ("// items", &moved)]),
        ("Passed", &[("write(", "store_all(")]),
        ("Passed", &[("value", "bytes"), ("stored", "copy")]),
        ("Passed", &[("vec![0; bytes]", "vec![\n0; // zeroes\nbytes\n]")]),
        (
            "Passed",
            &[(
                "// items",
                "#[test] fn more() { black_box((vec![0_u8; 1 << 20], page(1 << 17))); }",
            )],
        ),
        (
            "engine::tiny (under 1.0 KiB in all)",
            &[("// more", "tiny();"), ("// items", "fn tiny() { black_box(vec![1_u8; 9]); }")],
        ),
        (
            "called by engine::rare (under 64.0 KiB in all)",
            &[("// more", "rare();"), ("// items", "fn rare() { black_box(page(500)); }")],
        ),
    ];
    for (words, edits) in changes {
        record(&sandbox, &edited(edits));
        sandbox.cli(BASELINE).exits(0).prints(words).omits("Not reached");
        sandbox.cli("diff old.csv out.csv").exits(0).omits("fails").prints("reached (0)");
    }
}

#[test]
fn a_site_that_moved_into_a_scope_and_still_aborts_is_not_fixed() {
    let sandbox = committed();
    record(&sandbox, &edited(&[("vec![0; bytes]", "retry_coverage::scope(|| vec![0; bytes])")]));
    sandbox.cli(BASELINE).exits(0).prints("still aborts (1)\n  HOST engine::page").omits("Fixed");
    sandbox.cli(&format!("{BASELINE} --fail-on-aborts")).exits(1);
}

#[test]
fn a_run_that_lacks_evidence_gets_no_verdict_and_empties_no_baseline() {
    let sandbox = committed();
    // Only an installed allocator knows of a test that allocates nothing.
    build_tests(&sandbox, ENGINE, &["-Awarnings"]);
    sandbox.cli("run -- ./tests").exits(0);
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    git(&sandbox, "commit -qam installed").exits(0);
    let baseline = sandbox.read("base.toml");
    let has_no_verdict = |cause: &str| {
        sandbox
            .cli(BASELINE)
            .exits(4)
            .prints(cause)
            .prints("--partial")
            .omits("Passed")
            .omits("Fixed");
        sandbox.cli(&format!("{BASELINE} --sarif out.sarif")).exits(4);
        assert!(sandbox.read("out.sarif").contains(r#""executionSuccessful":false"#), "{cause}");
        sandbox
            .cli(&format!("{BASELINE} --partial"))
            .exits(0)
            .prints("allowed by --partial")
            .prints(cause);
        sandbox.cli("baseline out.csv -o base.toml").ends();
        sandbox.cli("baseline out.csv -o base.toml --partial").exits(0).prints("0 removed");
        assert!(
            baseline
                .lines()
                .all(|line| ["programs", "commit", "source"].iter().any(|it| line.starts_with(it))
                    || sandbox.read("base.toml").contains(line)),
            "{cause}"
        );
        sandbox.write("base.toml", &baseline);
    };
    sandbox.cli("run -- ./tests no_such_test").exits(0);
    has_no_verdict("allocated nothing");
    sandbox.cli(SINCE).exits(4).prints("allocated nothing");
    sandbox.cli("check out.csv --fail-under 0").exits(4).prints("allocated nothing");
    sandbox.cli("baseline out.csv -o base.toml --prune").exits(4).tells("unchanged");
    sandbox.cli("run -- ./tests").env("IGNORE", "1").exits(0);
    has_no_verdict("inside `ignore`");
    sandbox.cli("run -- ./tests --skip idle").exits(0);
    has_no_verdict("saw 3 tests, and this run only 2");
    sandbox.cli("run -o rest.csv -- ./tests idle").exits(0);
    sandbox.cli("check out.csv rest.csv --baseline base.toml").exits(0);
    fs::hard_link(sandbox.path("tests"), sandbox.path("other")).unwrap();
    sandbox.cli("run -- ./other").exits(0);
    has_no_verdict("which this run lacks: tests");
    sandbox.cli("run -- ./tests").env("RETRY_COVERAGE_MIN_SIZE", "5000").exits(0);
    has_no_verdict("MIN_SIZE may hide");

    sandbox.cli("run -- ./tests").exits(0);
    sandbox.write("src/lib.rs", sandbox.read("src/lib.rs") + "fn later() {}");
    has_no_verdict("other source than the checkout has in src/lib.rs");
    git(&sandbox, "checkout src").exits(0);
    git(&sandbox, "commit --allow-empty -qm baseline").exits(0);
    sandbox.cli(BASELINE).exits(0);

    sandbox.cli("run -- ./tests").env("NO_GPU", "1").exits(0);
    has_no_verdict("has DEVICE allocations");
    let stdout = sandbox.cli(BASELINE).exits(4).stdout;
    let (_, prune) = stdout.split_once("for good, run: retry-coverage ").unwrap();
    sandbox.cli(prune.lines().next().unwrap()).exits(0).prints("1 removed");
    sandbox.cli(BASELINE).exits(0);
}

#[test]
fn since_sees_untracked_files_and_explains_a_revision_that_is_missing() {
    let sandbox = committed();
    git(&sandbox, "commit --allow-empty -qm second").exits(0);
    sandbox.write("src/new one.rs", "pub fn fill() { std::hint::black_box(vec![1_u8; 9999]); }");
    record(
        &sandbox,
        &edited(&[
            ("// more", "extra::fill();"),
            ("// items", "#[path = \"new one.rs\"] mod extra;"),
        ]),
    );
    sandbox.cli(SINCE).exits(1).prints("src/new one.rs:1");
    for words in ["add src", "commit -qm third"] {
        git(&sandbox, words).exits(0);
    }
    sandbox.cli(SINCE).exits(0);
    sandbox.cli("check out.csv --since HEAD~2").exits(1).prints("src/new one.rs:1");
    sandbox.cli("check out.csv --since mian").exits(2).tells("no such commit");

    git(&sandbox, "clone -q --depth 1 --no-local . shallow").exits(0);
    let in_clone =
        sandbox.cli("check ../out.csv --since HEAD~2").in_folder(sandbox.path("shallow"));
    in_clone.exits(4).tells("shallow").tells("fetch-depth");
    let elsewhere = Sandbox::new();
    elsewhere
        .cli("check --since HEAD")
        .args([sandbox.path("out.csv")])
        .exits(4)
        .tells("in the project");
}

/// Commits `before` as the base, and then records `after`.
fn changed_from(before: &[(&str, &str)], after: &[(&str, &str)]) -> Sandbox {
    let sandbox = committed();
    record(&sandbox, &edited(before));
    sandbox.cli("baseline out.csv -o base.toml --prune").exits(0);
    git(&sandbox, "commit -qam second").exits(0);
    record(&sandbox, &edited(after));
    sandbox
}

#[test]
fn a_common_line_that_goes_in_one_place_does_not_excuse_its_like_in_another() {
    let old = "fn unused() -> usize { let all: Vec<u8> = (0..9)\n.collect();\nall.len() }";
    let new = "let wide: Vec<u64> = value.iter().map(|&it| it.into())\n.collect();";
    changed_from(&[("// items", old)], &[("// more", new)])
        .cli(SINCE)
        .exits(1)
        .prints("of collect");
}

#[test]
fn a_statement_that_was_only_wrapped_anew_or_moved_is_in_no_hunk_of_its_own() {
    let sandbox = committed();
    let page = "pub fn page(bytes: usize) -> Vec<u8> {\n    vec![0; bytes]\n}";
    for edits in
        [&[("value.to_vec();", "value\n.to_vec();")][..], &[(page, ""), ("// items", page)]]
    {
        record(&sandbox, &edited(edits));
        sandbox.cli(SINCE).exits(0);
    }
}

#[test]
fn a_small_new_line_does_not_hide_a_large_new_caller() {
    let sandbox = committed();
    let tag = "black_box(Box::new(0_u8));\n    vec![0; bytes]";
    record(&sandbox, &edited(&[("vec![0; bytes]", tag), ("// more", "black_box(page(4096));")]));
    sandbox.cli(SINCE).exits(1).prints("Table::insert is a new caller");
}

#[test]
fn a_new_use_of_an_old_macro_fails() {
    let macros = "macro_rules! zeroed { ($n:expr) => { vec![0_u8; $n] }; }\n\
                  macro_rules! block { () => { zeroed!(4096) }; }\npub struct Table;";
    let macros = ("pub struct Table;", macros);
    let sandbox = changed_from(&[macros], &[macros, ("// more", "black_box(block!());")]);
    sandbox.cli(BASELINE).exits(1).prints("Table::insert");
    record(&sandbox, &edited(&[macros, ("// more", "assert!(size > 0);")]));
    sandbox.cli(BASELINE).exits(0);
}

#[test]
fn a_line_that_aborts_cannot_take_the_place_of_one_that_returned_an_error() {
    let copy = |reserve| {
        format!(
            "Vec::<u8>::new(); let mut stored = stored; {reserve}\nstored.extend_from_slice(value);"
        )
    };
    let [careful, careless] = ["stored.try_reserve(value.len()).unwrap();", ""].map(copy);
    let sandbox = changed_from(&[("value.to_vec();", &careful)], &[("value.to_vec();", &careless)]);
    assert!(sandbox.read("base.toml").contains("fallible = true"));
    sandbox.cli(BASELINE).exits(1).prints("new call of extend_from_slice");
}

#[test]
fn a_function_that_has_only_stopped_allocating_was_not_renamed_to_one_that_began() {
    let functions = |first, second| {
        format!(
            "fn first(it: &[u8]) {{ black_box({first}); }}\nfn second(it: &[u8]) {{ black_box({second}); }}"
        )
    };
    let [before, after] = [functions("it.to_vec()", "it"), functions("it", "it.to_vec()")];
    let calls = ("// more", "first(value); second(value);");
    let sandbox = changed_from(&[calls, ("// items", &before)], &[calls, ("// items", &after)]);
    sandbox.cli(BASELINE).exits(1).prints("site: engine::second").omits("Renamed");
}

#[test]
fn a_method_that_the_source_still_has_was_not_renamed_with_its_type() {
    let types = |first, second| {
        let one = |name, body| {
            format!("struct {name}; impl {name} {{ fn new(it: &[u8]) {{ black_box({body}); }} }}")
        };
        [one("Header", first), one("Index", second)].join("\n")
    };
    let [before, after] = [types("it.to_vec()", "it"), types("it", "it.to_vec()")];
    let calls = ("// more", "Header::new(value); Index::new(value);");
    let sandbox = changed_from(&[calls, ("// items", &before)], &[calls, ("// items", &after)]);
    sandbox.cli(BASELINE).exits(1).prints("site: engine::Index::new");
}
