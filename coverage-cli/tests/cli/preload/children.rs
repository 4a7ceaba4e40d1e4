//! Every program starts, and each is recorded or named.

use std::fs;

use super::{allocating_in, c_project, compile, record};
use crate::support::Sandbox;

/// The dynamic loader of this very process.
fn loader() -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.split_whitespace().find(|word| word.contains("/ld-")).unwrap().into()
}

#[test]
fn a_program_whose_loader_is_not_known_to_do_runs_without_the_library_and_is_named() {
    let sandbox = c_project(&allocating_in("hole"));
    let source = "#include <stdio.h>\n#include <stdlib.h>\n\
        int main(void) { return puts(getenv(\"LD_PRELOAD\")) < 0; }\n";
    let flags = format!("-o other -Wl,--dynamic-linker={}", sandbox.path("ld.so").display());
    compile(&sandbox, "other.c", source, &flags);
    fs::copy(loader(), sandbox.path("ld.so")).unwrap();
    let mut bytes = fs::read(loader()).unwrap();
    for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, "release version 2.")) {
        bytes[at + 18..][..2].copy_from_slice(b"10");
    }
    sandbox.write("ld.so", bytes);
    sandbox.write("script", format!("#! {}\n", sandbox.path("other").display()));
    for words in [&["./other"][..], &["sh", "-c", "./app; chmod +x script; ./script"]] {
        let run = sandbox.cli("run --").args(words).env("LD_PRELOAD", "libm.so.6").exits(4);
        assert_eq!(run.tells("other uses musl, an older glibc").stdout, "libm.so.6\n");
    }
}

#[test]
fn a_program_that_is_run_through_the_loader_is_recorded() {
    let sandbox = c_project(&allocating_in("hole"));
    for command in ["", "env"] {
        let report = record(&sandbox, &format!("{command} {} ./app", loader()));
        assert_eq!(report.figures("hole"), [1, 4321]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_child_is_named() {
    let sandbox = c_project(&allocating_in("hole"));
    let source = r#"void _start(void) { __asm__("mov $1, %eax; xor %ebx, %ebx; int $0x80"); }"#;
    compile(&sandbox, "small.c", source, "-m32 -nostdlib -static -o small");
    // A kernel may have no support for such programs.
    let runs = sandbox.command("sh").args(["-c", "./small"]).ends().status.success();
    let run = sandbox.cli("run -- sh -c").args(["./small; ./app"]).ends();
    assert_eq!(run.stderr.contains("small uses musl, an older glibc or another processor's"), runs);
}

#[test]
fn a_program_that_never_gets_a_journal_is_named_whatever_the_reason() {
    let sandbox = c_project(&allocating_in("hole"));
    let run = |script| sandbox.cli("run -- sh -c").args([script]).exits(4);
    run("./app; RETRY_COVERAGE_OUT=absent/out.csv ./app").tells("app could not create its journal");
    compile(&sandbox, "gone.c", "int gone;\n", "-shared -o libgone.so");
    compile(&sandbox, "needy.c", &allocating_in("hole"), "-o needy -L. -Wl,--no-as-needed -lgone");
    run("./needy; ./app").tells("needy was started, but the recorder never ran in it");
    run("./app; env -i /usr/bin/env ./app").tells("env was started with a cleared environment");
}

#[test]
fn what_outlives_the_command_is_called_running_and_not_killed() {
    let source =
        "#include <unistd.h>\nint main(void) { while (!access(\"app\", F_OK)) usleep(9999); }\n";
    let sandbox = c_project(source);
    let script = "./app & (while [ -e app ]; do sleep 0.1; done) &";
    let run = sandbox.cli("run -- sh -c").args([script]).exits(4).omits("killed");
    run.tells("app was still running").tells("a shell or a test runner was still running");
}

#[test]
fn a_variable_of_build_scripts_does_not_hide_a_test() {
    let sandbox = c_project(&allocating_in("hole"));
    let report = record(&sandbox, "env CARGO_CFG_TARGET_ARCH=x86_64 ./app");
    assert_eq!(report.figures("hole"), [1, 4321]);
}

#[test]
fn debug_info_in_a_separate_file_is_found_unless_it_is_of_another_build() {
    let sandbox = Sandbox::new();
    let split = |script: &str| sandbox.command("sh").args(["-ec", script]).exits(0);
    for id in ["sha1", "none"] {
        compile(&sandbox, "app.c", &allocating_in("hole"), &format!("-o app -Wl,--build-id={id}"));
        split(
            "mkdir -p .debug; objcopy --only-keep-debug app .debug/app.dbg; objcopy -S --add-gnu-debuglink=.debug/app.dbg app",
        );
        assert_eq!(record(&sandbox, "./app").site("hole")["line"], 2);
        compile(&sandbox, "next.c", &allocating_in("next"), "-o .debug/app.dbg");
        sandbox.cli("run -- ./app").exits(4).tells("app is stripped");
    }
}

#[test]
fn a_label_of_any_length_gives_a_file_that_can_be_read() {
    let source = r#"
        #include <string.h>
        #include "retry_coverage.h"
        static char name[5000001];
        int main(void) { RETRY_COVERAGE_LABEL(memset(name, '"', sizeof name - 1)); free(malloc(50)); }"#;
    let sandbox = c_project(source);
    sandbox.cli("run -- ./app").exits(0);
    let report = sandbox.report("out.csv");
    assert_eq!((report.figures("main"), report.is_complete()), ([1, 50], true));
}
