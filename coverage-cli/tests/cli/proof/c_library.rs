//! `inject` on C with no scopes: wrappers, control runs, evidence and replay.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::inject::{campaign, verdicts};
use crate::preload::compile;
use crate::support::{Report, Sandbox};

const HEAD: &str = "#include <fcntl.h>\n#include <stdio.h>\n#include <stdlib.h>\n\
    #include <string.h>\n#include <sys/stat.h>\n#include <unistd.h>\n";

/// The first line of either text is line 7 of its file.
fn project(library: &str, test: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("retry-coverage.toml", "");
    sandbox.write("src/lib.c", format!("{HEAD}{library}"));
    compile(
        &sandbox,
        "tests/check.c",
        &format!("#include \"../src/lib.c\"\n\n\n\n\n\n{test}"),
        "-o app",
    );
    sandbox
}

fn inject(sandbox: &Sandbox, flags: &str, code: i32) -> Report {
    campaign(
        &sandbox.cli(&format!("inject --uncovered --format json {flags} -- ./app")).exits(code),
    )
}

fn findings(campaign: &Report) -> Vec<&Value> {
    let lines = campaign.sites().iter().flat_map(|site| site["lines"].as_array().unwrap());
    lines.flat_map(|line| line["findings"].as_array().unwrap()).collect()
}

/// Each finding as its cause and the caller of its line.
fn causes(campaign: &Report) -> Vec<String> {
    let text = |it: &Value| format!("{} {}", it["cause"], it["stack"][1]).replace('"', "");
    findings(campaign).into_iter().map(text).collect()
}

const WRAPPED: &str = r#"void *take(size_t n) { return malloc(n); }
int sound(void) { char *p = take(1); free(p); return !p; }
int crashes(void) { char *p = take(2); *p = 1; free(p); return 0; }
int swallows(void) { char *p = take(3); printf("sum %d\n", p ? 49 : 0); free(p); return 0; }
int leaks(void) { char *p = take(5000);
    char *q = p ? take(4) : 0; if (!q) return 1; free(p), free(q); return 0; }
int late(int n) { char *p = take(5); if (!p && n < 2) return 1; *p = 1; free(p); return 0; }
char *hands_on(void) { return take(6); }"#;

const CALLS: &str = "int main(void) {
    if (sound() || crashes() || swallows() || leaks()) return 3;
    for (int n = 0; n < 3; n++) if (late(n)) return 3;
    char *p = hands_on(); *p = 1; free(p); }";

#[test]
fn each_fault_behind_a_wrapper_is_found_with_its_evidence() {
    let sandbox = project(WRAPPED, CALLS);
    let found = inject(&sandbox, "--error-exit 3", 1);
    assert_eq!(
        causes(&found),
        [
            "died crashes (src/lib.c:9)",
            "died late (src/lib.c:13)",
            "died-in-test hands_on (src/lib.c:14)",
            "wrong-result swallows (src/lib.c:10)",
            "leaked leaks (src/lib.c:12)"
        ]
    );
    let [.., in_test, wrong, leak] = findings(&found)[..] else { unreachable!() };
    assert_eq!(in_test["ended_at"][0], "main (tests/check.c:10)");
    assert!(wrong["what"].as_str().unwrap().contains("`sum 0` in place of `sum 49`"));
    assert_eq!(
        (&leak["leaks"][0]["bytes"], &leak["leaks"][0]["stack"][1]),
        (&5000.into(), &"leaks (src/lib.c:11)".into())
    );
    assert_eq!(found.0["extent"]["requests"], serde_json::json!({ "tried": 10, "all": 10 }));
}

#[test]
fn a_budget_is_kept_and_what_it_left_out_is_said() {
    let sandbox = project(WRAPPED, CALLS);
    let run = sandbox.cli("inject --uncovered --error-exit 3 --runs 1 -- ./app").exits(0);
    run.prints("Tried 1 of 2 lines, 1 of 8 callers, 1 of 8 stacks and 1 of 10 requests")
        .prints("A line was not tried")
        .prints("Nothing is known of the rest");
}

#[test]
fn a_status_that_nothing_explains_is_unclear_and_names_the_flag() {
    let sandbox = project(
        WRAPPED,
        "int main(void) { if (sound()) return fputs(\"no room\\n\", stderr), 3; }",
    );
    let run = sandbox.cli("inject --uncovered --error-exit 2 -- ./app").exits(4);
    run.prints("after printing `no room`").tells("pass `--error-exit 3`");
    assert_eq!(verdicts(&inject(&sandbox, "--error-exit 2 --error-exit 3", 0)), ["returned take"]);
    // A runner's own status hides the program's.
    sandbox.cli("inject --uncovered --error-exit 3 -- sh -c").args(["./app || exit 8"]).exits(0);

    let sandbox = project(WRAPPED, "int main(void) { return swallows(); }");
    let checked =
        sandbox.cli("inject --uncovered --error-exit 1 -- sh -c").args(["./app | grep -q 49"]);
    checked.exits(1).prints("The program claimed success");
}

#[test]
fn a_realloc_that_shrinks_is_tried() {
    let library = "char *trim(void) { char *p = malloc(4096);\n return p ? realloc(p, 4) : 0; }";
    let sandbox = project(library, "int main(void) { char *p = trim(); free(p); return !p; }");
    let found = inject(&sandbox, "--error-exit 1", 1);
    let site = found.site("trim");
    assert_eq!(
        format!("{} {} {}", site["verdict"], site["line"], site["leaked_bytes"]),
        "\"leaked\" 8 4096"
    );
}

#[test]
fn what_varies_or_stays_in_the_control_runs_is_no_finding() {
    let library = r#"char *cache;
        void work(void) { char *p = malloc(9); if (!cache) cache = strdup("kept");
            if (p) printf("pid %d\n", getpid());
            else printf("pid %d\n", getpid());
            free(p); }"#;
    let sandbox = project(library, "int main(void) { work(); }");
    let run = sandbox.cli("inject --uncovered -- ./app").exits(0);
    run.prints("0 findings").prints("differ between control runs");
}

#[test]
fn a_flaky_command_is_not_the_fault_of_a_site() {
    let test = "int main(int count, char **words) { struct stat log;
        int file = open(\"log\", O_CREAT | O_APPEND | O_WRONLY, 0644);
        write(file, \"+\", 1), fstat(file, &log), work();
        if (words[count - 1][log.st_size - 1] == 'h') pause();
        if (words[count - 1][log.st_size - 1] == 'a') abort(); }";
    let sandbox = project("void work(void) { free(malloc(9)); }", test);
    for (runs, code, why) in [
        (".a", 3, "passed once"),
        (".h", 3, "passed once"),
        ("..a........................", 4, "again in only 0 of 10 tries"),
        ("..aaaaa", 4, "also fails with nothing injected"),
    ] {
        sandbox.write("log", "");
        let timeout = if runs.contains('h') { 1 } else { 50 };
        let run = sandbox.cli(&format!("inject --uncovered --timeout {timeout} -- ./app {runs}"));
        run.exits(code).tells(why).omits("aborted:");
    }
    // Every other run is a control, so this crash comes only with the failure.
    sandbox.write("log", "");
    sandbox.cli("inject --uncovered -- ./app ..a...a.a...a").exits(1).prints("aborted:");
}

#[test]
fn a_crash_is_placed_after_the_heap_was_overwritten_and_leaves_no_process() {
    let library = r#"void work(void) { char *first = calloc(1, 1);
        if (first && !malloc(9)) { system("setsid sleep 60 & echo $! > pid; sleep 0.1");
            for (char *at = first - 4096;; at++) *at = 0x55; } }"#;
    let sandbox = project(library, "int main(void) { work(); }");
    assert_eq!(findings(&inject(&sandbox, "", 1))[0]["ended_at"][0], "work (src/lib.c:9)");
    let stray = format!("/proc/{}/cmdline", sandbox.read("pid").trim());
    assert_eq!(fs::read(stray).unwrap_or_default(), b"");
}

#[test]
fn a_replay_line_works_as_pasted_whatever_the_command_holds() {
    let sandbox = project(WRAPPED, "int main(void) { return crashes(); }");
    let run = sandbox
        .cli("inject --uncovered -- sh -c")
        .args(["set -e\necho 'it\\s' >&2\n./app"])
        .exits(1);
    let replay = run.stdout.lines().find_map(|line| line.trim().strip_prefix("Replay: ")).unwrap();
    let folder = Path::new(env!("CARGO_BIN_EXE_retry-coverage")).parent().unwrap();
    let path = format!("{}:/usr/bin:/bin", folder.display());
    sandbox
        .command("bash")
        .env("PATH", path)
        .args(["-c", replay])
        .exits(1)
        .tells("it\\s")
        .tells("139");
}

#[test]
fn a_failed_expectation_of_googletest_is_no_returned_error() {
    let source = r#"
        #include <cstdlib>
        namespace testing::internal {
            struct AssertHelper { void operator=(int) const { std::free(std::malloc(1)); } };
            void Register() { std::free(std::malloc(1)); }
        }
        int sum() { void *p = std::malloc(9); std::free(p); return p ? 49 : 0; }
        int main() { testing::internal::Register(); if (sum() != 49) return testing::internal::AssertHelper() = 0, 1; }"#;
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.cpp", source, "-o app");
    assert_eq!(verdicts(&inject(&sandbox, "--error-exit 1 --site sum", 1)), ["failed sum"]);
}

#[test]
fn the_report_takes_a_measured_outcome_and_ranks_a_proven_crash_first() {
    let library = "int large(void) { char *p = malloc(1 << 20); free(p); return !p; }
        void small(void) { char *p = malloc(8); *p = 1; free(p); }
        char *untried(void) { return malloc(1 << 10); }";
    let sandbox = project(library, "int main(void) { small(); free(untried()); return large(); }");
    sandbox.cli("run -- ./app").exits(0);
    inject(&sandbox, "--error-exit 1 --site large --site small", 1);
    sandbox
        .cli("report out.csv")
        .exits(0)
        .prints("1. small")
        .prints("died when `inject` made it fail");
    let report = Report(serde_json::from_str(&sandbox.report_file("report.json")).unwrap());
    let outcome = |it: &Value| {
        format!("{} {} {}", it["function"], it["on_failure"], it["verdict"]).replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(report.sites().iter().map(outcome)),
        ["small aborts aborted", "large returns returned", "untried null null"]
    );
}

#[test]
fn a_cache_behind_the_same_wrapper_neither_hides_a_leak_nor_is_one() {
    let test = "int main(int count, char **words) { (void)words;
        if (count > 1 ? sound() : leaks()) return take(64), 3;
        take(9000); }";
    let sandbox = project(WRAPPED, test);
    assert_eq!(inject(&sandbox, "--error-exit 3", 1).site("take")["leaked_bytes"], 5000);
    sandbox
        .cli("inject --uncovered --error-exit 3 -- ./app sound")
        .exits(0)
        .prints("Leaks are unknown for 1 trial");
}
