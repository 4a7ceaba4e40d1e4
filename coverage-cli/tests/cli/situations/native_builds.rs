//! C and C++ keep their files however they are built, and Rust is known as Rust in any program.

use crate::preload::{compile, record};
use crate::support::{Project, Sandbox, build_unedited_tests};

const APP: &str = "namespace db { static inline void fill() { delete[] new char[5000]; } }\nint main() { db::fill(); }";

#[test]
fn split_debug_info_and_remapped_paths_lose_no_file() {
    let sandbox = Sandbox::new();
    let root = sandbox.path("").display().to_string();
    let maps = [".", "/build/engine", ""]
        .map(|to| format!("-ffile-prefix-map={}={to}", root.trim_end_matches('/')));
    for flags in maps.iter().map(String::as_str).chain(["-gsplit-dwarf", "-gsplit-dwarf -gdwarf-4"])
    {
        sandbox.write("src/db.cpp", APP);
        sandbox.write("build/.keep", "");
        let compiler = sandbox
            .command("c++")
            .in_folder(sandbox.path("build"))
            .args([sandbox.path("src/db.cpp")]);
        compiler.args(["-g", "-o", "app"]).args(flags.split(' ')).exits(0);
        let report = record(&sandbox, "build/app");
        assert_eq!(report.site("db::fill")["file"], "src/db.cpp", "{flags}");
        assert_eq!(report.site("db::fill")["on_failure"], "throws", "{flags}");
    }
}

#[test]
fn cpp_that_links_a_rust_library_is_own_and_so_is_the_library() {
    let sandbox = Sandbox::new();
    let project = Project::new(&sandbox, "rust", "[lib]\ncrate-type = ['staticlib']\n[workspace]");
    project.write(
        "src/lib.rs",
        "#[unsafe(no_mangle)] extern \"C\" fn grow() { std::hint::black_box(vec![1_u8; 6000]); }",
    );
    project.cargo(&["build"], &[]);
    let app =
        format!("extern \"C\" void grow();\n{}", APP.replace("db::fill();", "db::fill(); grow();"));
    compile(&sandbox, "src/db.cpp", &app, "-o app target/debug/libengine.a -ldl");
    let report = record(&sandbox, "./app");
    let facts =
        |name| ["file", "on_failure"].map(|field| report.site(name)[field].as_str().unwrap());
    assert_eq!(
        [facts("db::fill"), facts("grow")],
        [["src/db.cpp", "throws"], ["rust/src/lib.rs", "aborts"]]
    );
}

/// Rust up to 1.70 leaves its version out of a binary's comment.
#[test]
fn rust_is_rust_without_its_comment() {
    let sandbox = Sandbox::new();
    build_unedited_tests(
        &sandbox,
        "fn grow() { std::hint::black_box(vec![1_u8; 6000]); }\n#[test] fn it() { grow() }",
        &[],
    );
    sandbox.command("objcopy").args(["--remove-section=.comment", "tests"]).exits(0);
    let report = record(&sandbox, "./tests");
    assert_eq!(report.functions(), ["engine::grow"]);
    assert_eq!(report.site("grow")["on_failure"], "aborts");
}
