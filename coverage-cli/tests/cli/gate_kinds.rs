//! Each kind of change gets one verdict: from two recorded runs, and from a baseline with or without
//! the history that it was made in.

use crate::support::{Sandbox, build_and_test_command};

const RUST: &str = r#"use std::collections::VecDeque;
use std::hint::black_box;
use retry_coverage::scope;

pub fn page(bytes: usize) -> Vec<u8> {
    vec![0; bytes]
}

pub fn insert(value: &[u8]) -> usize {
    let stored = value.to_vec();
    // insert
    black_box(stored).len()
}

pub fn describe(rows: &[u8]) -> String {
    format!("{} rows", rows.len())
}

pub fn append(rows: &[u8]) {
    let mut all = Vec::new();
    all.try_reserve(rows.len()).unwrap();
    all.extend_from_slice(rows);
    black_box(all);
}

pub fn widen(rows: &[u8]) {
    let mut wide = Vec::<u8>::new();
    wide.try_reserve_exact(2 * rows.len()).unwrap();
    wide.resize(2 * rows.len(), 0);
    black_box(wide);
}

pub fn left(rows: &[u8]) {
    black_box(Box::<[u8]>::from(rows));
}

pub fn right(rows: &[u8]) {
    black_box(rows);
}

pub fn dormant() {
    black_box(vec![1_u8; 99_999]);
}

pub fn load(pages: usize) {
    let mut cache = VecDeque::with_capacity(8);
    for _ in 0..pages {
        let rows = page(65_536);
        insert(&rows);
        black_box(describe(&rows[..500]));
        append(&rows);
        scope(|| widen(&rows));
        scope(|| append(&rows));
        left(&rows);
        right(&rows);
        cache.push_back(rows);
        if cache.len() > 4 { cache.pop_front(); }
    }
}

// items

#[cfg(test)]
mod tests {
    #[test]
    fn loads() {
        super::load(100);
    }
    // tests
}
"#;

const C: &str = r#"#include <stdlib.h>
#include <string.h>
#include "retry_coverage.h"

char *copy(const char *rows, size_t size) {
    return memcpy(malloc(size), rows, size);
}

void sort(size_t size) {
    RETRY_COVERAGE_SCOPE();
    free(calloc(size, 2));
}

void store(const char *rows, size_t size) {
    char *header = malloc(8);
    free(copy(rows, size));
    free(header);
    sort(size);
}
"#;

const C_TEST: &str = "#include <stddef.h>\nvoid store(const char *, size_t);\nstatic char rows[1 << 23];\n\
    int main(void) {\n    for (int i = 0; i < 9; i++) store(rows, 20000);\n    return 0;\n}\n";

/// Each edit replaces all of one text by another, in whichever file has it.
type Edits<'a> = &'a [(&'a str, &'a str)];

struct Project {
    sandbox: Sandbox,
    files: Vec<(&'static str, &'static str)>,
    command: String,
}

impl Project {
    fn new(files: &[(&'static str, &'static str)], command: String) -> Self {
        let sandbox = Sandbox::new();
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        sandbox.write("retry_coverage.h", sandbox.cli("header").exits(0).stdout);
        sandbox.shell("git init -q; git add .; git commit -qm first");
        sandbox.cli("run -- sh -c").args([&command]).exits(0);
        sandbox.cli("baseline out.csv -o base.toml").exits(0);
        let baseline = sandbox.read("base.toml");
        assert!(baseline.contains("\ncommit = "), "{baseline}");
        sandbox.write("lost.toml", baseline.replace("\ncommit = \"", "\ncommit = \"0"));
        Self { sandbox, files: files.into(), command }
    }

    fn rust() -> Self {
        let manifest = "[package]\nname = 'engine'\nedition = '2024'\n[workspace]\n";
        Self::new(&[("src/lib.rs", RUST), ("Cargo.toml", manifest)], build_and_test_command())
    }

    fn c() -> Self {
        let command = "cc -g -fno-builtin -I. src/store.c tests/main.c -o app && ./app";
        Self::new(&[("src/store.c", C), ("tests/main.c", C_TEST)], command.into())
    }

    /// `says` is in what each gate prints.
    #[track_caller]
    fn judges(&self, code: i32, says: &str, edits: Edits<'_>) {
        assert!(edits.iter().all(|(old, _)| self.files.iter().any(|(_, text)| text.contains(old))));
        for (name, text) in &self.files {
            let edit = |text: String, (old, new): &(&str, &str)| text.replace(old, new);
            self.sandbox.write(name, edits.iter().fold((*text).to_owned(), edit));
        }
        let csv = ".git/retry-coverage/work-tree.csv.gz";
        let stored = ["base", "lost"]
            .map(|it| self.sandbox.cli(&format!("check {csv} --baseline {it}.toml")));
        let measured = self.sandbox.cli("check --since HEAD -- sh -c").args([&self.command]);
        for check in [measured].into_iter().chain(stored) {
            let outcome = check.ends();
            let is_right = outcome.status.code() == Some(code) && outcome.stdout.contains(says);
            assert!(is_right, "{edits:?} should say {says:?}: {outcome}");
        }
    }
}

const NEW_TEST: (&str, &str) =
    ("// tests", "#[test]\nfn more() {\nsuper::dormant();\nsuper::load(900);\n}");

#[test]
fn a_lost_scope_or_fallible_call_fails() {
    let project = Project::rust();
    let unscoped = ("scope(|| widen(&rows));", "widen(&rows);");
    project.judges(1, "has lost its scope: engine::widen", &[unscoped]);
    project.judges(1, "has lost its scope: engine::widen", &[unscoped, ("load(100)", "load(101)")]);
    project.judges(
        1,
        "has lost its scope: engine::append",
        &[("scope(|| append(&rows));", "append(&rows);")],
    );
    let careless = ("    all.try_reserve(rows.len()).unwrap();\n", "");
    project.judges(1, "extend_from_slice, which aborts where", &[careless]);
    project.judges(
        1,
        "resize, which aborts where",
        &[("wide.try_reserve_exact(2 * rows.len()).unwrap();", "")],
    );
}

#[test]
fn a_new_or_much_larger_allocation_fails_with_its_figures() {
    let project = Project::rust();
    let clone = ("// insert", "black_box(stored.clone());");
    let figures = "src/lib.rs:11\n  before: nothing\n  now:    100 allocations, 6.2 MiB in all";
    project.judges(1, figures, &[clone]);
    project.judges(1, "new call of clone", &[clone, NEW_TEST]);
    project.judges(
        1,
        "engine::describe",
        &[("format!(\"{} rows\", rows.len())", "vec![\"row\"; 9999].concat()")],
    );
    project.judges(
        1,
        "before: 100 allocations",
        &[("\"{} rows\", rows.len()", "\"{:?} rows\", rows")],
    );
    let moves = [
        ("black_box(rows);", "black_box(Box::<[u8]>::from(&*rows));"),
        ("black_box(Box::<[u8]>::from(rows));", ""),
    ];
    project.judges(1, "site: engine::right", &moves);
    project.judges(1, "engine::dormant", &[("// insert", "dormant();")]);
    let check = project.sandbox.cli("check --since HEAD -- sh -c").args([&project.command]);
    check.exits(1).prints("src/lib.rs:42\n  through the edited line src/lib.rs:11");
    project.judges(1, "engine::page", &[("if cache.len() > 4 { cache.pop_front(); }", "")]);
    project.judges(1, "engine::insert is a new caller", &[("// insert", "black_box(page(4096));")]);
}

#[test]
fn a_change_of_wording_or_of_place_passes() {
    let project = Project::rust();
    let page = "pub fn page(bytes: usize) -> Vec<u8> {\n    vec![0; bytes]\n}";
    let changes: [Edits<'_>; 8] = [
        &[
            ("value.to_vec();", "owned(value);"),
            ("// items", "fn owned(it: &[u8]) -> Vec<u8> {\nit.to_owned()\n}"),
        ],
        &[(page, ""), ("page(65_536)", "vec![0_u8; 65_536]")],
        &[
            ("let stored = value.to_vec();", ""),
            ("black_box(stored)", "black_box((&value).to_vec())"),
        ],
        &[("page(65_536)", "page(PAGE)"), ("// items", "const PAGE: usize = 1 << 16;")],
        &[("insert", "put"), ("value", "bytes"), ("stored", "copy"), ("load", "fill")],
        &[(page, ""), ("// items", &format!("mod pages {{\n{page}\n}}\nuse pages::page;"))],
        &[
            ("vec![0; bytes]", "vec![\n0; // zeroes\nbytes\n]"),
            ("rows.len()", "rows\n.len()"),
            ("    ", "\t"),
        ],
        &[],
    ];
    changes.iter().for_each(|edits| project.judges(0, "Passed", edits));
}

#[test]
fn a_new_test_or_a_larger_input_passes() {
    let project = Project::rust();
    project.judges(
        0,
        "engine::dormant at src/lib.rs:42 (old code that a changed test reaches)",
        &[NEW_TEST],
    );
    project.judges(0, "Passed", &[("load(100)", "load(2000)")]);
    project.judges(
        0,
        "Passed",
        &[("load(100)", "load(2000)"), ("value.to_vec()", "Vec::from(value)")],
    );
}

#[test]
fn c_is_judged_in_the_same_way() {
    let project = Project::c();
    project.judges(1, "has lost its scope: sort", &[("    RETRY_COVERAGE_SCOPE();\n", "")]);
    project.judges(1, "before: 9 allocations, 72 B in all", &[("malloc(8)", "malloc(size)")]);
    project.judges(
        0,
        "Passed",
        &[("size)", "bytes)"), ("size,", "bytes,"), ("copy(", "duplicate(")],
    );
    project.judges(
        0,
        "Passed",
        &[("free(copy(rows, size));", "free(memcpy(malloc(size), rows, size));")],
    );
    project.judges(0, "Passed", &[("20000", "sizeof rows")]);
}
