//! Which processes are recorded, and under which test's name.

use super::{allocating_in, c_project, compile, record};
use crate::support::Sandbox;

/// The `ran` rows: each program, and each test after its program.
pub fn ran(sandbox: &Sandbox) -> Vec<String> {
    let csv = sandbox.read("out.csv");
    let rows = csv.lines().filter(|row| row.starts_with("HOST,,ran,"));
    rows.map(|row| row.split(',').nth(13).unwrap().to_owned()).collect()
}

#[test]
fn shells_compilers_and_utilities_stay_out_and_children_of_tests_are_in() {
    let sandbox = Sandbox::new();
    // The project's own program may have a tool's name.
    sandbox.write("child.c", allocating_in("in_child"));
    sandbox.write("app.c", "#include <stdlib.h>\nint main(void) { return system(\"./make\"); }\n");
    let script =
        "mkdir -p built && cc -g -fno-builtin child.c -o make && cc -g app.c -o app && ./app | cat";
    sandbox.cli("run --report -- sh -c").args([script]).exits(0);
    assert_eq!(ran(&sandbox), ["app", "make"]);
    assert_eq!(sandbox.last_report().figures("in_child"), [1, 4321]);

    sandbox.cli("run --leave-out app -- ./app").exits(0);
    assert_eq!(ran(&sandbox), ["make"]);
    sandbox.cli("run --leave-out bin/app -- ./app").exits(2).tells("name alone");
}

#[test]
fn what_a_build_script_starts_stays_out() {
    let sandbox = c_project(&allocating_in("hole"));
    let script = "CARGO_CFG_TARGET_ARCH=any ./build-script-build -c 'env ./app'; ./app";
    sandbox.command("cp").args(["/bin/sh", "build-script-build"]).exits(0);
    sandbox.cli("run --report -- sh -c").args([script]).exits(0);
    assert_eq!(sandbox.last_report().figures("hole"), [1, 4321]);
}

#[test]
fn the_settings_can_ask_for_it_from_a_folder_below_the_root_with_a_space_in_its_name() {
    let sandbox = c_project(&allocating_in("hole"));
    sandbox.write("retry-coverage.toml", "preload = true\n");
    sandbox.write("my build/.keep", "");
    sandbox.cli("run -o ../out.csv -- ../app").in_folder(sandbox.path("my build")).exits(0);
    assert_eq!(sandbox.report("out.csv").site("hole")["file"], "src/app.c");
    sandbox.cli("doctor -- ./app").exits(0).prints("ok: it is recorded");
}

#[test]
fn a_library_that_the_user_preloads_stays_loaded() {
    let sandbox = c_project("#include <unistd.h>\nint main(void) { return getuid() != 77; }\n");
    compile(&sandbox, "fake.c", "int getuid(void) { return 77; }\n", "-shared -fPIC -o fake.so");
    sandbox.cli("run -- ./app").env("LD_PRELOAD", sandbox.path("fake.so")).exits(0);
}

#[test]
fn tests_keep_the_names_that_pytest_and_nextest_give() {
    let source = r#"
        #include <stdlib.h>
        void in_test(void) { free(malloc(10)); }
        void after(void) { free(malloc(20)); }
        int main(int count, char **words) {
            if (count > 1) setenv("PYTEST_CURRENT_TEST", words[1], 1);
            in_test();
            unsetenv("PYTEST_CURRENT_TEST");
            after();
            return 0;
        }"#;
    let sandbox = c_project(source);
    let run = sandbox.cli("run --report -- ./app").args(["test_db.py::test_load (call)"]);
    run.exits(0);
    let report = sandbox.last_report();
    assert_eq!(report.site("in_test")["test"], "test_db.py::test_load");
    assert_ne!(report.site("after")["test"], "test_db.py::test_load");
    sandbox.write("none.toml", "format = 1\n");
    sandbox
        .cli("check out.csv --baseline none.toml --allow-total-below 0")
        .exits(1)
        .prints("pytest test_db.py::test_load");

    sandbox.cli("run --report -- ./app").env("NEXTEST_TEST_NAME", "scan::wide").exits(0);
    assert_eq!(sandbox.last_report().site("after")["test"], "scan::wide");
}

#[test]
fn resident_memory_shows_what_the_recorder_cannot_see() {
    let source = "#include <stdlib.h>\n#include <string.h>\n#include <sys/mman.h>\nint main(void) {\n\
        memset(mmap(0, 64 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 64 << 20);\n\
        free(malloc(1 << 20)); return 0; }\n";
    let sandbox = c_project(source);
    let host = &record(&sandbox, "./app").0["kinds"]["HOST"];
    assert!((64 << 20..96 << 20).contains(&host["resident_bytes"].as_u64().unwrap()), "{host}");
    sandbox.cli("report out.csv").exits(0).prints("was resident");
}
