//! A library that a host loads is judged by itself, and keeps its names after it is deleted.

use crate::support::{Project, Sandbox};

const PLUGIN: &str = "
fn fill() { std::hint::black_box(vec![1_u8; 654_321]); }
#[unsafe(no_mangle)] pub extern \"C\" fn work() { fill() }
";

const HOST: &str = r#"
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    void *library = dlopen("./copy.so", RTLD_NOW);
    if (!strcmp(words[1], "early")) unlink("copy.so");
    ((void (*)(void))dlsym(library, "work"))();
    if (!strcmp(words[1], "late")) unlink("copy.so");
    return 0;
}
"#;

/// Leaves `plugin.so`, and a stripped `host` in a folder that is not the project's.
fn built(first_line: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let project = Project::new(&sandbox, "", "[lib]\ncrate-type = ['cdylib']\n[workspace]");
    project.write("src/lib.rs", &format!("{first_line}{PLUGIN}"));
    project.cargo(&["build"], &[]);
    std::fs::copy(project.built("libengine.so"), sandbox.path("plugin.so")).unwrap();
    drop(project);
    sandbox.write(".jdk/host.c", HOST);
    sandbox.command("cc").args(["-s", ".jdk/host.c", "-o", ".jdk/host", "-ldl"]).exits(0);
    sandbox
}

fn script(deleted: &str) -> [String; 3] {
    [
        "sh".into(),
        "-c".into(),
        format!("cp plugin.so copy.so; .jdk/host {deleted} && rm -f copy.so"),
    ]
}

#[test]
fn a_stripped_host_is_no_fault_and_its_deleted_library_keeps_its_names() {
    let sandbox = built("retry_coverage::install!();");
    for deleted in ["afterwards", "early", "late"] {
        println!("{deleted}");
        sandbox.cli("run --").args(script(deleted)).exits(0).omits("warning");
        sandbox
            .command("env")
            .args(script(deleted))
            .env("RETRY_COVERAGE_OUT", format!("{deleted}.csv"))
            .exits(0);
        for file in ["out.csv", &format!("{deleted}.csv")] {
            let report = sandbox.report(file);
            assert_eq!(report.functions(), ["engine::fill"]);
            assert_eq!(report.site("fill")["file"], "src/lib.rs");
            assert!(report.is_complete());
        }
        sandbox
            .cli("doctor --no-preload --")
            .args(script(deleted))
            .exits(0)
            .prints("copy.so\n  ok")
            .omits("Cargo profile");
    }
    sandbox.command("strip").args(["plugin.so"]).exits(0);
    sandbox.cli("run --").args(script("late")).exits(4).tells("copy.so is stripped");
}

#[test]
fn preloading_keeps_the_names_of_a_library_that_is_deleted_before_it_allocates() {
    let sandbox = built("");
    sandbox.cli("run --").args(script("early")).exits(0);
    assert_eq!(sandbox.report("out.csv").figures("engine::fill"), [1, 654_321]);
}

/// As nextest does with an archive.
#[test]
fn a_program_that_is_deleted_after_it_ran_keeps_its_names() {
    let sandbox = Sandbox::new();
    crate::support::build_tests(
        &sandbox,
        &format!("{PLUGIN} #[test] fn works() {{ work() }}"),
        &[],
    );
    let script = "mkdir taken; cp tests taken; taken/tests && taken/tests; rm -r taken";
    sandbox.cli("run -- sh -c").args([script]).exits(0).omits("warning");
    assert_eq!(sandbox.report("out.csv").figures("engine::fill"), [2, 2 * 654_321]);
    sandbox.cli("doctor -- sh -c").args([script]).exits(0);
}
