//! Own code is the Cargo workspace, wherever it lies and however its paths are written.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{Project, Report, Sandbox};

const FILL: &str = "pub fn fill() -> Vec<u8> { vec![1; 5000] }\n\
                    pub fn generic<T: Clone>(it: T) -> Vec<T> { vec![it; 6000] }";

/// A `main.rs` that reaches each package through a function of its own.
fn main_calling(packages: &[&str]) -> String {
    let via = |it| format!("fn via_{it}() {{ {it}::fill(); {it}::generic(1_u8); }}\n");
    let calls = String::from_iter(packages.iter().map(|it| format!("via_{it}();")));
    let functions = String::from_iter(packages.iter().map(via));
    format!("retry_coverage::install!();\n{functions}fn main() {{ {calls} }}")
}

#[track_caller]
fn assert_own(report: &Report, package: &str, file: Option<&str>) {
    let functions = report.functions();
    let has = |name: String| functions.contains(&name.as_str());
    assert_eq!(has(format!("engine::via_{package}")), file.is_none(), "{package}: {functions:?}");
    for name in ["fill", "generic"].into_iter().filter(|_| file.is_some()) {
        assert_eq!(report.site(&format!("{package}::{name}"))["file"].as_str(), file);
    }
}

#[test]
fn a_checkout_keeps_its_sites_in_folders_that_look_like_cargos_own() {
    for folder in [
        "build/job-0123456789abcdef/out/engine",
        "git/checkouts/engine-12ab/34cd",
        "registry/src/index/engine-1.0.0",
    ] {
        let sandbox = Sandbox::new();
        let project =
            Project::new(&sandbox, folder, "a.path = 'a-2.0.0'\nb.path = 'external'\n[workspace]");
        project.add_package("a-2.0.0", "a", "", FILL);
        project.add_package("external", "b", "", FILL);
        project.write("src/main.rs", &main_calling(&["a", "b"]));
        project.cargo(&["build"], &[]);
        let report = project.report_on("engine");
        assert_own(&report, "a", Some("./a-2.0.0/src/lib.rs"));
        assert_own(&report, "b", Some("./external/src/lib.rs"));
    }
}

#[test]
fn the_own_packages_are_those_that_cargo_calls_members() {
    let sandbox = Sandbox::new();
    let packages = [
        ("globbed", "crates/globbed"),
        ("implied", "implied"),
        ("inherited", "shared/inherited"),
        ("excluded", "third_party/excluded"),
        ("listed", "third_party/listed"),
        ("patched", "vendor/patched"),
        ("outside", "../outside"),
    ];
    let manifest = "globbed.path = 'crates/globbed'\ninherited.workspace = true\npatched = '1'\n\
        excluded.path = 'third_party/excluded'\nlisted.path = 'third_party/listed'\n\
        outside.path = '../outside'\n[target.'cfg(unix)'.dependencies]\nimplied.path = 'implied'\n\
        [workspace]\nmembers = ['crates/*', 'third_party/listed']\nexclude = ['third_party']\n\
        dependencies.inherited.path = 'shared/inherited'\n\
        [patch.crates-io]\npatched.path = 'vendor/patched'";
    let project = Project::new(&sandbox, "engine", manifest);
    packages.iter().for_each(|(name, folder)| project.add_package(folder, name, "", FILL));
    project.write("src/main.rs", &main_calling(&packages.map(|(name, _)| name)));
    project.cargo(&["build"], &[]);
    let cargo = project.cargo(&["metadata", "--no-deps", "--format-version=1"], &[]);
    let cargo: Value = serde_json::from_str(&cargo).unwrap();
    let members = cargo["packages"].as_array().unwrap();
    assert_eq!(members.len(), 5);
    let report = project.report_on("engine");
    for (name, folder) in packages {
        let is_member = members.iter().any(|member| member["name"] == name);
        assert_own(&report, name, is_member.then_some(&*format!("{folder}/src/lib.rs")));
    }
}

#[test]
fn a_members_generated_code_is_own_and_a_dependencys_is_not() {
    let sandbox = Sandbox::new();
    let project = Project::new(
        &sandbox,
        "engine",
        "mine.path = 'mine'\ntheirs.path = '../theirs'\n[workspace]",
    );
    for (folder, name) in [("mine", "mine"), ("../theirs", "theirs")] {
        project.add_package(folder, name, "", r#"include!(concat!(env!("OUT_DIR"), "/made.rs"));"#);
        let script = format!(
            r#"fn main() {{ std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", {FILL:?}).unwrap() }}"#
        );
        project.write(&format!("{folder}/build.rs"), &script);
    }
    project.write("src/main.rs", &main_calling(&["mine", "theirs"]));
    project.cargo(&["build"], &[]);
    let report = project.report_on("engine");
    assert_own(&report, "mine", Some("mine/OUT_DIR/made.rs"));
    assert_own(&report, "theirs", None);
}

#[test]
fn remapped_paths_leave_members_own_and_dependencies_not() {
    for (own, other) in
        [(".", "theirs-1.2.3"), ("/src", "/src/deps"), ("", "deps/theirs"), ("~/e", "~/t")]
    {
        println!("{own:?} {other:?}");
        let sandbox = Sandbox::new();
        let project = Project::new(
            &sandbox,
            "engine",
            "mine.path = 'mine'\ntheirs.path = '../theirs'\n[workspace]",
        );
        project.add_package("mine", "mine", "", FILL);
        project.add_package("../theirs", "theirs", "", FILL);
        project.write("src/main.rs", &main_calling(&["mine", "theirs"]));
        // Unlike RUSTFLAGS, a wrapper leaves the shared build of the other dependencies alone.
        let [engine, theirs, wrapper] = ["engine", "theirs", "rustc.sh"].map(|it| sandbox.path(it));
        let flags = format!(
            "'--remap-path-prefix={}={own}' '--remap-path-prefix={}={other}'",
            engine.display(),
            theirs.display()
        );
        let script = format!(
            "#!/bin/sh\ncase $CARGO_PKG_NAME in engine|mine|theirs) exec \"$@\" {flags};; esac\nexec \"$@\"\n"
        );
        sandbox.write("rustc.sh", script);
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
        project.cargo(&["build"], &[("RUSTC_WRAPPER", &wrapper)]);
        let report = project.report_on("engine");
        assert_own(&report, "mine", Some("mine/src/lib.rs"));
        assert_own(&report, "theirs", None);
    }
}

#[test]
fn rustdocs_runner_is_no_site() {
    let sandbox = Sandbox::new();
    let project = Project::new(&sandbox, "", "[workspace]");
    let doctest = "/// ```\n/// engine::fill();\n/// ```\n";
    project.write("src/lib.rs", &format!("retry_coverage::install!();\n{doctest}{FILL}"));
    project.cargo(&["build"], &[]);
    project.cli("run -- cargo test --doc").exits(0);
    assert_eq!(sandbox.report("out.csv").functions(), ["engine::fill"]);
}

#[test]
fn a_run_in_which_only_others_allocated_gets_no_verdict() {
    let sandbox = Sandbox::new();
    let theirs = "serde::a (serde-1.0.0/src/a.rs:1)";
    for more in ["", &format!("HOST,{theirs},covered,1,50\n"), "HOST,,skipped,1,50\n"] {
        sandbox.write(
            "out.csv",
            format!("kind,call_stack,status,count,bytes\nHOST,{theirs},uncovered,1,9000\n{more}"),
        );
        sandbox.write("baseline.toml", "format = 1\n");
        sandbox.cli("check out.csv --baseline baseline.toml").exits(4).prints("your own code");
    }
}

#[test]
fn a_member_outside_the_root_is_own_in_its_unit_tests_whatever_the_manifest_holds() {
    let sandbox = Sandbox::new();
    let manifest = "[package.metadata]\nreleased = 2025-01-31\n[workspace]\nmembers = ['../apart']";
    let project = Project::new(&sandbox, "engine", manifest);
    project.write("src/lib.rs", "");
    let source = format!("{FILL}\n#[test] fn fills() {{ fill(); }}");
    project.add_package("../apart", "apart", "workspace = '../engine'", &source);
    project.cargo(&["test", "-p", "apart", "--lib", "--no-run"], &[]);
    let run = project.cli("run -o").args([sandbox.path("out.csv")]);
    run.args([env!("CARGO"), "test", "-p", "apart", "--lib"]).exits(0).omits("line tables");
    assert_eq!(sandbox.report("out.csv").site("apart::fill")["file"], "../apart/src/lib.rs");
}
