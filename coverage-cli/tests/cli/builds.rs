//! However a program is built, it gives the same sites or a message that names the setting.

use std::fs;

use crate::support::{Project, Report, Sandbox, build_tests};

const SUITE: &str = r#"
use std::hint::black_box;
#[inline(never)] fn scan() { black_box(vec![1_u8; black_box(1001)]); }
struct Sorter<T>(T);
impl<T: Copy> Sorter<T> { #[inline(never)] fn sort(&self) { black_box(vec![self.0; black_box(2002)]); } }
#[cfg_attr(test, test)]
fn main() {
    scan();
    Sorter(1_u8).sort();
    retry_coverage::scope(scan);
    assert!(option_env!("CARGO_BIN_NAME").is_none());
    if std::fs::exists("abort").unwrap() { std::process::abort() }
}
"#;

fn built(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    build_tests(&sandbox, SUITE, &Vec::from_iter(flags.split_whitespace()));
    sandbox
}

#[track_caller]
fn assert_sites(report: &Report, has_lines: bool) {
    for (name, bytes, line) in [("engine::scan", 1001, 4), ("engine::Sorter::sort", 2002, 6)] {
        assert_eq!(report.figures(name), [1, bytes]);
        let site = report.site(name);
        assert_eq!(site["line"].as_u64(), has_lines.then_some(line), "{site}");
        assert_eq!(site["file"].as_str(), has_lines.then_some("src/lib.rs"), "{site}");
    }
}

#[test]
fn every_build_with_line_tables_gives_the_same_sites() {
    for flags in [
        "-Cdebuginfo=2 -Csymbol-mangling-version=v0",
        "-Cdebuginfo=1",
        "-Cdebuginfo=line-tables-only",
        "-Csplit-debuginfo=packed",
        "-Csplit-debuginfo=unpacked -Copt-level=3",
        "-Cdebuginfo=line-tables-only -Copt-level=3",
    ] {
        println!("{flags}");
        let sandbox = built(flags);
        sandbox.cli("run -- ./tests").exits(0).omits("warning");
        assert_sites(&sandbox.report("out.csv"), true);
    }
}

#[test]
fn a_build_without_line_tables_keeps_its_sites_and_names_the_setting() {
    for flags in ["-Cdebuginfo=0", "-Cstrip=debuginfo -Copt-level=3"] {
        let (sandbox, setting) = (built(flags), "debug = \"line-tables-only\"");
        sandbox.cli("run -- ./tests").exits(0).tells(setting);
        assert_sites(&sandbox.report("out.csv"), false);
        sandbox.cli("doctor -- ./tests").exits(4).prints("no line tables").prints(setting);
    }
}

#[test]
fn a_stripped_build_is_incomplete_and_names_the_setting() {
    let sandbox = built("-Cstrip=symbols");
    sandbox.command(sandbox.path("tests")).env("RETRY_COVERAGE_OUT", "out.csv").exits(0);
    sandbox.cli("report out.csv").exits(0).prints("INCOMPLETE").tells("strip = false");
    sandbox.cli("check out.csv --fail-under 0").exits(4).tells("strip = false");
    sandbox.cli("run -- ./tests").exits(4).tells("strip = false");
    sandbox.cli("doctor -- ./tests").exits(4).prints("strip = false");
}

#[test]
fn a_journal_takes_no_names_from_a_rebuilt_or_removed_binary() {
    let sandbox = built("");
    sandbox.write("abort", "");
    sandbox.command(sandbox.path("tests")).env("RETRY_COVERAGE_OUT", "out.csv").ends();
    assert_sites(&sandbox.report("out.csv"), true);
    let has_no_names = || {
        sandbox.cli("report out.csv").exits(0).tells("rebuilt or removed").tells("run the tests");
        let stacks = sandbox.report_file("uncovered_allocations_HOST.folded");
        assert!(stacks.contains("tests+0x") && !stacks.contains("engine::"), "{stacks}");
    };
    build_tests(&sandbox, &SUITE.replace("scan", "seek"), &[]);
    has_no_names();
    fs::remove_file(sandbox.path("tests")).unwrap();
    has_no_names();
}

/// Cargo builds no tests with `panic = "abort"`, so this is a program.
#[test]
fn a_program_whose_panic_aborts_gives_the_same_sites() {
    let sandbox = Sandbox::new();
    let project = Project::new(&sandbox, "", "[workspace]");
    project.write("src/main.rs", &format!("retry_coverage::install!();\n{SUITE}"));
    project.cargo(&["rustc", "--", "-Cpanic=abort"], &[]);
    sandbox.cli("run --").args([project.built("engine")]).exits(3).tells("SIGABRT");
    let report = sandbox.report("out.csv");
    assert_eq!(report.figures("engine::scan"), [1, 1001]);
    assert_eq!(report.site("engine::Sorter::sort")["line"], 6);
}

#[test]
fn cached_symbols_give_the_same_rows_gain_new_addresses_and_do_not_outlive_a_rebuild() {
    let source = "#include <stdlib.h>\nchar large[3 << 20] = {1};\n\
        void first(void) { free(malloc(100)); }\nvoid second(void) { free(malloc(200)); }\n\
        int main(int count, char **words) { count > 1 && words ? second() : first(); }";
    let sandbox = crate::preload::c_project(source);
    let sites = |command: &str| {
        sandbox
            .cli(&format!("run --report -- {command}"))
            .env("XDG_CACHE_HOME", sandbox.path("cache"))
            .exits(0);
        let report = sandbox.last_report().0;
        Vec::from_iter(
            report["sites"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!("{} {}", it["function"], it["line"])),
        )
    };
    let entry = || {
        std::fs::metadata(
            sandbox.path("cache/retry-coverage").join(&sandbox.files("cache/retry-coverage")[0]),
        )
    };
    assert_eq!(sites("./app"), [r#""first" 3"#]);
    let written = entry().unwrap().created().unwrap();
    assert_eq!(sites("./app"), [r#""first" 3"#]);
    assert_eq!(entry().unwrap().created().unwrap(), written);
    assert_eq!(sites("./app other"), [r#""second" 4"#]);
    crate::preload::compile(&sandbox, "src/app.c", &format!("\n{source}"), "-o app");
    assert_eq!(sites("./app"), [r#""first" 4"#]);
    assert_eq!(sandbox.files("cache/retry-coverage").len(), 1);
}

#[test]
fn a_program_is_resolved_while_the_next_ones_run() {
    if std::thread::available_parallelism().unwrap().get() == 1 {
        return eprintln!("with one core, all is resolved at the end");
    }
    let source = "#include <stdlib.h>\nchar large[3 << 20] = {1};\n\
        int main(void) { free(malloc(100)); }";
    let sandbox = crate::preload::c_project(source);
    crate::preload::compile(&sandbox, "src/other.c", &format!("\n{source}"), "-o other");
    let script = "./app; ./other; for i in $(seq 600); do\n\
        ls cache/retry-coverage/*.symbols && exit; sleep 0.1; done; false";
    let run = sandbox.cli("run --report -- sh -c").args([script]);
    run.env("XDG_CACHE_HOME", sandbox.path("cache")).exits(0).prints("app.c:3").prints("other.c:4");
}
