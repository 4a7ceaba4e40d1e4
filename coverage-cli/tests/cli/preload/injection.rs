//! `inject`, with an engine's own retry function.

use serde_json::Value;

use super::{c_project, compile};
use crate::support::Sandbox;

fn verdicts(sandbox: &Sandbox, flags: &str, code: i32) -> Vec<String> {
    let run = sandbox.cli(&format!("inject --format json {flags} -- ./app")).exits(code);
    let campaign: Value = serde_json::from_str(&run.stdout).unwrap();
    let sites = campaign["sites"].as_array().unwrap().iter();
    let verdict =
        |site: &Value| format!("{} {}", site["function"], site["verdict"]).replace('"', "");
    let mut verdicts = Vec::from_iter(sites.map(verdict));
    verdicts.sort();
    verdicts
}

const ENGINE: &str = "
#include <errno.h>
#include <stdlib.h>
int load(void) { char *page = malloc(100); if (!page) return errno; *page = 1; free(page); return 0; }
int sort(void) { char *run = calloc(2, 100); if (!run) return errno; *run = 1; free(run); return 0; }
int plan(void) { char *text = malloc(10); *text = 1; free(text); return 0; }
int with_retry(int (*step)(void)) { return step() == ENOMEM ? step() : 0; }
int with_retry_later(int (*step)(void)) { return step(); }
/* The first `load` is outside the scope, and must not be the one that fails. */
int main(void) { return load() || with_retry_later(plan) || with_retry(load) || with_retry(sort); }
";

#[test]
fn it_finds_the_one_null_check_that_was_taken_out() {
    let sandbox = c_project(ENGINE);
    assert_eq!(verdicts(&sandbox, "--scope with_retry", 0), ["load recovered", "sort recovered"]);
    compile(&sandbox, "src/app.c", &ENGINE.replace("if (!run) return errno;", ""), "-o app");
    assert_eq!(verdicts(&sandbox, "--scope with_retry", 1), ["load recovered", "sort aborted"]);
    let run = sandbox.cli("inject --scope with_retry -- ./app").exits(1);
    run.prints("died at         sort  src/app.c:5");

    sandbox.cli("inject --scope retry -- ./app").exits(2).tells("matches no function");
    sandbox.cli("inject -- ./app").exits(4).tells("`--scope` names");
}

#[test]
fn a_failed_new_throws_and_calls_the_new_handler() {
    let source = r#"
        #include <new>
        #include <vector>
        #include "retry_coverage.h"
        void caught() { try { RETRY_COVERAGE_SCOPE(); std::vector<int> rows(100); } catch (const std::bad_alloc &) {} }
        void uncaught() { RETRY_COVERAGE_SCOPE(); std::vector<int> rows(100); }
        void handled() { std::set_new_handler([] {}); RETRY_COVERAGE_SCOPE(); std::vector<int> rows(100); }
        int main() { caught(), uncaught(), handled(); return retry_coverage_in_scope(); }"#;
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.cpp", source, "-o app");
    assert_eq!(
        verdicts(&sandbox, "", 1),
        ["caught recovered", "handled recovered", "uncaught aborted"]
    );
}

#[test]
fn a_limit_refuses_malloc_and_names_the_line_that_did_not_check() {
    let source = "
        #include <errno.h>
        #include <stdlib.h>
        #include <string.h>
        char *cache(void) { return calloc(5, 1 << 20); }
        int checked(char *old) { return !realloc(old, 9 << 20) && errno == ENOMEM; }
        void unchecked(void) { memset(malloc(4 << 20), 1, 8); }
        int main(int count, char **words) {
            (void)words;
            if (!checked(cache())) return 1;
            if (count > 1) unchecked();
            return 0;
        }";
    let sandbox = c_project(source);
    let run = |words: &str| sandbox.cli(&format!("run --limit 8MiB -- ./app {words}"));
    run("").exits(0).tells("Survived 1 refusal").tells("9.0 MiB  checked");
    run("more").exits(3).tells("at unchecked  src/app.c:7").tells("5.0 MiB  cache");
}

#[test]
fn a_death_before_the_named_scope_is_reported_in_every_view() {
    let source = "#include <stdlib.h>\nvoid with_retry(void) { free(malloc(1)); }\n\
        int main(void) { if (!malloc(1 << 24)) abort(); with_retry(); return 0; }\n";
    let sandbox = c_project(source);
    let run = sandbox.cli("run --limit 1MiB --scope with_retry --report -- ./app");
    run.exits(3).tells("matches no function").prints("Probably out of memory");
    for file in ["index.html", "summary.md"] {
        assert!(sandbox.report_file(file).contains("Refused 16.0 MiB of HOST memory"), "{file}");
    }
}
