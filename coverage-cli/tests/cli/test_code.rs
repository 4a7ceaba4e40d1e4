//! Test code is told from the product's by its attributes and Cargo's targets, and listed apart.

use crate::preload::{compile, record};
use crate::support::{Project, Report, Sandbox, build_tests, build_unedited_tests};

const LIBRARY: &str = r##"
use std::hint::black_box;
mod tests;
#[cfg(test)] mod checks;
#[cfg(all(test, unix))] #[path = "elsewhere/odd.rs"] mod renamed;
mod nested { pub mod deep; }

pub fn product() { black_box(vec![0_u8; 1000]); let _ = "#[cfg(test)] {"; }
pub fn each(callback: impl Fn()) { callback() }
// #[test]
pub fn after_a_comment() { black_box(vec![0_u8; 10]); }
#[cfg(any(test, unix))]
pub fn on_unix_too() { black_box(vec![0_u8; 10]); }
#[cfg(not(windows))]
pub fn not_on_windows() { black_box(vec![0_u8; 10]); }

struct Pair<A, B>(A, B);
#[cfg(test)]
impl<A, B> Pair<A, B> where A: Sized, B: Sized {
    fn fixture(&self) { black_box(vec![0_u8; 1 << 20]); }
}
pub fn after_an_item() { black_box(vec![0_u8; 10]); }

#[test]
fn whole() {
    black_box(vec![0_u8; 2 << 20]);
    retry_coverage::scope(|| black_box(vec![0_u8; 5 << 20]));
    retry_coverage::scope(|| Vec::<u8>::new().try_reserve(1).unwrap());
    product(); after_a_comment(); on_unix_too(); not_on_windows(); after_an_item();
    Pair(1, 2).fixture();
    tests::of_significance();
    checks::run(); renamed::run(); nested::deep::run();
}
"##;

const FILES: [(&str, &str); 6] = [
    ("src/tests.rs", "pub fn of_significance() { std::hint::black_box(vec![0_u8; 10]); }"),
    ("src/checks/mod.rs", "mod inner;\npub fn run() { crate::each(inner::callback) }"),
    ("src/checks/inner.rs", "pub fn callback() { std::hint::black_box(vec![0_u8; 3 << 20]); }"),
    ("src/elsewhere/odd.rs", "pub fn run() { std::hint::black_box(vec![0_u8; 10]); }"),
    ("src/nested/deep.rs", "pub fn run() { aid::run() }\nmod aid;"),
    (
        "src/nested/deep/aid.rs",
        "#![cfg(test)]\npub fn run() { std::hint::black_box(vec![0_u8; 10]); }",
    ),
];

fn names(report: &Report, in_test: bool) -> Vec<&str> {
    let sites = report
        .sites()
        .iter()
        .filter(|site| site["in_test"] == in_test && site["status"] == "uncovered");
    let mut names = Vec::from_iter(sites.map(|site| site["function"].as_str().unwrap()));
    names.sort();
    names
}

#[test]
fn attributes_decide_whatever_a_module_is_called_and_the_csv_remembers() {
    let project = Sandbox::new();
    FILES.iter().for_each(|(name, text)| project.write(name, text));
    build_tests(&project, LIBRARY, &["-Awarnings"]);
    project.cli("run -- ./tests").exits(0);
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", project.read("out.csv"));
    drop(project);

    let report = sandbox.report("out.csv");
    let product = [
        "after_a_comment",
        "after_an_item",
        "not_on_windows",
        "on_unix_too",
        "product",
        "tests::of_significance",
    ];
    let tests = [
        "Pair::fixture",
        "checks::inner::callback",
        "nested::deep::aid::run",
        "renamed::run",
        "whole",
    ];
    assert_eq!(names(&report, false), product.map(|name| format!("engine::{name}")));
    assert_eq!(names(&report, true), tests.map(|name| format!("engine::{name}")));
    assert_eq!(report.functions()[0], "engine::product");
    assert!(report.sites().is_sorted_by_key(|site| site["in_test"] == true));
    let host = &report.0["kinds"]["HOST"];
    assert_eq!(
        [&host["uncovered"]["bytes"], &host["covered"]["bytes"], &host["sites"]],
        [1050, 0, 6]
    );
    sandbox.cli("check out.csv --fail-on-aborts").exits(0);

    let report = sandbox.report("out.csv --include-tests");
    assert_eq!(report.functions()[0], "engine::checks::inner::callback");
    assert_eq!(report.0["kinds"]["HOST"]["covered"]["bytes"], (5 << 20) + 8);
    sandbox.cli("check out.csv --fail-on-aborts --include-tests").exits(1);

    let report = sandbox.report("out.csv --own engine::each --own engine::product");
    assert_eq!(names(&report, false), ["engine::product"]);
    assert_eq!(names(&report, true), ["engine::checks::inner::callback"]);
}

#[test]
fn integration_tests_and_doctests_are_test_code() {
    let sandbox = Sandbox::new();
    let declared = "[workspace]\n[[test]]\nname = 'declared'\npath = 'suite/declared.rs'";
    let project = Project::new(&sandbox, "", declared);
    let own = "std::hint::black_box(vec![0_u8; 500]); engine::product();";
    sandbox.write(
        "src/lib.rs",
        format!(
            "/// ```\n/// retry_coverage::install!();\n/// fn main() {{ {own} }}\n/// ```\n\
         pub fn product() {{ std::hint::black_box(vec![0_u8; 100]); }}"
        ),
    );
    let test =
        format!("retry_coverage::install!();\nfn aid() {{ {own} }}\n#[test] fn it() {{ aid() }}");
    sandbox.write("suite/declared.rs", &test);
    sandbox.write("tests/found.rs", &test);
    project.cli("run --").args([env!("CARGO"), "test"]).exits(0);
    let report = sandbox.report("out.csv");
    assert_eq!(names(&report, false), ["engine::product"]);
    assert_eq!(report.figures("engine::product"), [3, 300]);
    assert!(["declared::aid", "found::aid"].iter().all(|name| names(&report, true).contains(name)));
}

#[test]
fn a_share_of_nothing_but_test_code_passes_no_threshold() {
    let child = crate::support::workload(|| drop(std::hint::black_box(vec![0_u8; 9])));
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).exits(0);
    sandbox.cli("report out.csv").exits(0).prints("only test code allocated");
    sandbox.cli("check out.csv --fail-under 90").exits(4).prints("--include-tests");
    sandbox.cli("check out.csv --fail-on-aborts").exits(4).prints("--include-tests");
    sandbox.cli("check out.csv --fail-under 90 --include-tests").exits(1);
}

#[test]
fn a_file_that_the_product_also_reaches_in_another_way_is_the_products() {
    let source = r#"
        #[cfg(test)] mod included;
        #[cfg(test)] mod unix;
        #[cfg(test)] mod shared;
        pub mod whole { include!("included.rs"); }
        #[cfg_attr(unix, path = "unix.rs")] pub mod system;
        #[test] fn all() { whole::included(); system::unix(); shared::shared(); }"#;
    let sandbox = Sandbox::new();
    let names = ["included", "unix", "shared"];
    for name in names {
        sandbox.write(
            &format!("src/{name}.rs"),
            format!("pub fn {name}() -> Vec<u8> {{ vec![1; 99] }}"),
        );
    }
    sandbox.write("src/bin/tool.rs", "#[path = \"../shared.rs\"] mod shared;\nfn main() {}");
    build_tests(&sandbox, source, &["-Awarnings"]);
    sandbox.cli("run -- ./tests").exits(0);
    let report = sandbox.report("out.csv");
    assert_eq!(names.map(|name| report.site(name)["in_test"] == false), [true; 3]);
}

#[test]
fn the_line_after_a_statement_for_tests_is_the_products_and_fails_the_gate() {
    let source = r#"pub fn load(hook: Option<usize>) -> Vec<u8> {
            #[cfg(test)]
            if let Some(size) = hook {
                std::hint::black_box(vec![0_u8; size]);
            }
            vec![1; 5000]
        }
        #[test] fn it() { load(Some(7000)); }"#;
    let sandbox = Sandbox::new();
    build_unedited_tests(&sandbox, source, &[]);
    sandbox.cli("run -- ./tests").exits(0);
    sandbox.write("base.toml", "format = 2\n");
    sandbox.cli("check out.csv --baseline base.toml").exits(1).prints("engine::load");
    assert_eq!(sandbox.report("out.csv").0["kinds"]["HOST"]["uncovered"]["bytes"], 5000);
}

#[test]
fn a_test_is_not_blamed_for_the_products_iterator_or_for_its_last_call() {
    let source = r#"use std::hint::black_box;
        pub fn rows(all: &[Vec<u8>]) -> impl Iterator<Item = Vec<u8>> { all.iter().cloned() }
        #[inline(never)] pub fn take(layout: std::alloc::Layout) -> *mut u8 { unsafe { std::alloc::alloc(layout) } }
        #[inline(never)] pub fn add(all: &mut std::collections::HashSet<u64>) { all.reserve(9000) }
        #[test] fn drains() { for row in rows(&[vec![1; 5000]]) { black_box(row); } }
        #[test] fn builds() { for row in [vec![1_u8; 6000]].iter().cloned() { black_box(row); } }
        #[test] fn spawns() { std::thread::spawn(|| ()).join().unwrap() }
        #[test] fn jumps() {
            black_box(take(black_box(std::alloc::Layout::new::<[u8; 7000]>())));
            add(black_box(&mut Default::default()));
        }"#;
    let sandbox = Sandbox::new();
    for flags in [&[][..], &["-Copt-level=3"]] {
        build_unedited_tests(&sandbox, source, flags);
        let report = record(&sandbox, "./tests");
        assert_eq!(
            names(&report, false),
            ["engine::add", "engine::drains::{iterator}", "engine::take"],
            "{flags:?}"
        );
        assert_eq!(report.site("{iterator}")["blame"], "unknown");
        assert_eq!([report.figures("{iterator}"), report.figures("take")], [[1, 5000], [1, 7000]]);
        assert_eq!(report.site("add")["line"], 5);
    }
}

#[test]
fn a_c_function_that_ends_in_a_jump_to_malloc_is_the_site_in_a_program_and_in_a_library() {
    let sandbox = Sandbox::new();
    let list = "#include <stdlib.h>\nvoid *list_new(int n) {\n    return malloc(n * 8);\n}\n";
    let test = "#include <stdlib.h>\nvoid *list_new(int);\nint main(void) { free(list_new(500)); return 0; }\n";
    for (product, link) in
        [("-c", "list.o"), ("-shared -fPIC -o liblist.so", "-L. -llist -Wl,-rpath,$ORIGIN")]
    {
        compile(&sandbox, "list.c", list, &format!("-O2 {product}"));
        compile(&sandbox, "tests/all.c", test, &format!("-O2 -o app {link}"));
        let report = record(&sandbox, "./app");
        assert_eq!(names(&report, false), ["list_new"], "{product}");
        assert_eq!(report.site("list_new")["line"], 3);
    }
}

#[test]
fn benchmarks_files_of_tests_and_googletest_are_test_code() {
    let sandbox = Sandbox::new();
    let site =
        |name: &str, calls: &str| format!("void {name}() {{ delete[] new char[5000]; {calls} }}\n");
    compile(&sandbox, "src/hit_test.cpp", &site("hit", ""), "-c");
    compile(&sandbox, "src/db.cpp", &format!("void hit();\n{}", site("product", "hit();")), "-c");
    compile(&sandbox, "benchmarks/fill.cpp", &site("bench", ""), "-c");
    let harness = format!("namespace testing::internal {{ {} }}", site("format", ""));
    compile(&sandbox, "third_party/gtest.cpp", &harness, "-c");
    let cases = format!(
        "namespace testing::internal {{ void format(); }}\n{}",
        site("cases", "testing::internal::format();")
    );
    compile(&sandbox, "src/cases.cpp", &cases, "-c");
    let main = site("fixture", "")
        + "void product(), bench(), cases();\nint main() { fixture(); product(); bench(); cases(); }";
    compile(&sandbox, "src/db_test.cpp", &main, "hit_test.o db.o fill.o gtest.o cases.o -o app");
    let report = record(&sandbox, "./app");
    assert_eq!(names(&report, false), ["hit", "product"]);
    assert_eq!(names(&report, true), ["bench", "cases", "fixture", "testing::internal::format"]);
}
