//! `check --since`, and what a baseline does with its history.

use crate::support::Sandbox;

const STORE: &str = "#include <stdlib.h>
struct small { char it[2000]; };
struct huge { char it[1 << 20]; };
void load(int n) {
    free(malloc(n * sizeof(struct small)));
}
";
const BUILD: &str = "cc -g -fno-builtin main.c -o app && ./app";

fn with_store(file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", format!("#include \"{file}\"\nint main(void) {{ load(2); }}\n"));
    sandbox.write(file, [STORE.as_bytes(), b"/* caf\xe9 */\n"].concat());
    sandbox.write(".gitignore", "app\nout.csv\n");
    sandbox
}

fn committed() -> Sandbox {
    let sandbox = with_store("store.c");
    sandbox.shell("git init -q; git add .; git commit -qm first");
    sandbox
}

const HARM: &str = "sed -i --follow-symlinks 's/sizeof(struct small)/sizeof(struct huge)/'";

#[test]
fn any_file_of_a_stack_is_compared_through_links_and_submodules() {
    let submodule = "cd core; git init -q; git add .; git commit -qm first; cd ..";
    let link = "mv core real; ln -s real core";
    for (file, setup) in
        [("core/store.inc", ":"), ("core/store.c", submodule), ("core/store.c", link)]
    {
        let sandbox = with_store(file);
        sandbox.shell(&format!("{setup}; git init -q; git add .; git commit -qm first"));
        for (edit, code) in [("sed -i --follow-symlinks 's/(n /(\\n\\tn /'", 0), (HARM, 1)] {
            sandbox.shell(&format!("{edit} {file}"));
            sandbox.cli("check --since HEAD -- sh -c").args([BUILD]).exits(code);
            let hunks = sandbox.cli("check .git/retry-coverage/work-tree.csv.gz --since HEAD");
            hunks.exits(code).prints("cannot show a removed scope");
        }
    }
}

#[test]
fn a_new_submodule_is_all_new() {
    let sandbox = with_store("core/store.c");
    sandbox.shell("git init -q; git add main.c; git commit -qm first; cd core; git init -q; git add .; git commit -qm first");
    sandbox.cli("run -- sh -c").args([BUILD]).exits(0);
    for _ in ["untracked", "added"] {
        sandbox.cli("check out.csv --since HEAD").exits(1).prints("core/store.c:5");
        sandbox.shell("git add core");
    }
}

#[test]
fn a_member_outside_the_workspace_root_is_compared() {
    let sandbox = Sandbox::new();
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    sandbox.write(
        "app/Cargo.toml",
        package("app")
            + "[workspace]\nmembers = ['../pages']\n[dependencies]\npages.path = '../pages'",
    );
    sandbox.write(
        "app/src/main.rs",
        "fn main() { std::hint::black_box((vec![1_u8; 9], pages::page())); }",
    );
    sandbox.write("pages/Cargo.toml", package("pages") + "workspace = '../app'");
    sandbox.write("pages/src/lib.rs", "pub fn page() -> Vec<u8> {\nVec::new()\n}");
    sandbox.shell("git init -q; git add .; git commit -qm first; sed -i 's/Vec::new()/vec![0; 9999]/' pages/src/lib.rs");
    let cli = |words| {
        sandbox
            .cli(words)
            .env("CARGO_TARGET_DIR", sandbox.path("target"))
            .in_folder(sandbox.path("app"))
    };
    cli("check --since HEAD -- cargo run -q --offline").exits(1).prints("../pages/src/lib.rs:2");
    cli("check ../.git/retry-coverage/work-tree.csv.gz --since HEAD")
        .exits(1)
        .prints("../pages/src/lib.rs:2");
}

#[test]
fn the_earlier_run_is_made_once_elsewhere_and_a_finding_can_be_accepted() {
    let sandbox = committed();
    sandbox.shell(&format!("touch main.c; {HARM} store.c; git add store.c; echo >> store.c"));
    let state = || {
        sandbox
            .shell("cksum .git/index *.c; ls -A . .git/refs/*; git worktree list")
            .stdout
            .replace("app\n", "")
    };
    let (before, log) = (state(), sandbox.path(".git/runs"));
    let check = |flags: &str| {
        let check = sandbox.cli(&format!("check --since HEAD {flags} -- sh -c"));
        check.args([format!("echo >> {}; {BUILD}", log.display())])
    };
    let failed = check("").exits(1).prints("before: 1 allocation, 3.9 KiB in all");
    assert_eq!(state(), before);
    let (_, accept) = failed.stdout.split_once("accept it: retry-coverage ").unwrap();
    sandbox.cli(accept.lines().next().unwrap()).exits(0);
    check("--baseline retry-baseline.toml").exits(0).prints("the baseline accepts it");
    assert_eq!(sandbox.read(".git/runs").len(), 3);
}

#[test]
fn a_revision_that_cannot_be_measured_gives_no_verdict() {
    let sandbox = committed();
    let check = |command: &str| sandbox.cli("check --since HEAD -- sh -c").args([command]);
    check("false").exits(3).tells("failed in the work tree");
    sandbox.shell(&format!("{HARM} store.c; {BUILD}"));
    check(sandbox.path("app").to_str().unwrap()).exits(4).tells("did not run the code of");
    sandbox.shell("echo broken >> main.c; git commit -qam broken; sed -i /broken/d main.c");
    check(BUILD).exits(4).tells("does not build").omits("Passed");
}

#[test]
fn a_baseline_stays_calm_and_survives_a_squash_and_a_shallow_clone() {
    let sandbox = committed();
    let renew = || {
        sandbox.cli("run -- sh -c").args([BUILD]).exits(0);
        sandbox.cli("baseline out.csv -o base.toml").exits(0);
        sandbox.read("base.toml")
    };
    let first = renew();
    sandbox.shell("git checkout -qb topic; sed -i '1s/^/\\n\\n/' store.c; git commit -qam moved");
    assert_eq!(renew(), first);
    sandbox.shell("sed -i 's/load(2)/load(3)/' main.c");
    renew();
    sandbox.shell(
        "git add .; git commit -qm more; git checkout -q -; git merge -q --squash topic; git commit -qm squashed
         git branch -qD topic; git clone -q --no-local . full; git clone -q --no-local --depth 1 . shallow",
    );
    for clone in ["full", "shallow"] {
        let cli = |words| sandbox.cli(words).in_folder(sandbox.path(clone));
        for (edit, code) in [("sed -i 's/load/fill/; s/\\bn\\b/rows/' main.c", 0), (HARM, 1)] {
            sandbox.shell(&format!("cd {clone}; {edit} store.c; git commit -qam next"));
            cli("run -- sh -c").args([BUILD]).exits(0);
            cli("check out.csv --baseline base.toml").exits(code);
        }
    }
}

#[test]
fn diff_calls_nothing_a_rename_that_the_recorded_source_does_not_show() {
    let sandbox = Sandbox::new();
    let record = |csv: &str, bodies: [&str; 2]| {
        let functions =
            format!("void one(void) {{\n{}\n}}\nvoid two(void) {{\n{}\n}}", bodies[0], bodies[1]);
        sandbox.write(
            "main.c",
            format!("#include <stdlib.h>\n{functions}\nint main(void) {{ one(), two(); }}"),
        );
        sandbox.cli(&format!("run -o {csv} -- sh -c")).args([BUILD]).exits(0);
    };
    record("old.csv", ["free(malloc(9000));", ""]);
    record("new.csv", ["", "free(malloc(9000));"]);
    for _ in ["as recorded", "edited"] {
        sandbox.cli("diff old.csv new.csv").exits(0).prints("fails `check`").omits("Renamed");
        sandbox.write("main.c", "void two(void) {}");
    }
}
