//! A test's children are recorded into the same file, however they are started.

use crate::support::{Project, Sandbox};

const PROGRAM: &str = r#"
retry_coverage::install!();
fn in_child() { std::hint::black_box(vec![1_u8; 777_777]); }
fn main() {
    let Some(script) = std::env::args().nth(1) else { return in_child() };
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", &script]).arg(std::env::current_exe().unwrap());
    assert!(shell.status().unwrap().success());
}
"#;

fn built(sandbox: &Sandbox) -> Project<'_> {
    let project = Project::new(sandbox, "", "[workspace]");
    project.write("src/main.rs", PROGRAM);
    project.write("elsewhere/.keep", "");
    project.cargo(&["build"], &[]);
    project
}

#[test]
fn a_child_is_recorded_in_another_folder_and_with_a_cleared_environment() {
    let sandbox = Sandbox::new();
    let project = built(&sandbox);
    let program = project.built("engine");
    for script in [
        "cd elsewhere; $0",
        "env -i $0",
        "cd elsewhere; exec env -i /bin/sh -c \"$0; :\"",
        "cd elsewhere; env -i $0 'env -i $0'",
        // Its parent has gone by the time that it starts.
        "cd elsewhere; (env -i /bin/sh -c \"sleep 0.2; exec $0\" &) | cat",
    ] {
        println!("{script}");
        sandbox.command(&program).args([script]).env("RETRY_COVERAGE_OUT", "plain.csv").exits(0);
        sandbox.cli("run --no-preload --").args([&program]).args([script]).exits(0);
        for file in ["plain.csv", "out.csv"] {
            assert_eq!(sandbox.report(file).figures("in_child"), [1, 777_777], "{file}");
            std::fs::remove_file(sandbox.path(file)).unwrap();
        }
        assert_eq!(sandbox.files("elsewhere"), [".keep"]);
    }
}

#[test]
fn a_child_is_found_even_if_its_parent_does_not_record() {
    let sandbox = Sandbox::new();
    let project = built(&sandbox);
    let program = project.built("engine");
    sandbox.cli("run -- sh -c").args(["env -i $0; :".as_ref(), program.as_os_str()]).exits(0);
    assert_eq!(sandbox.report("out.csv").figures("in_child"), [1, 777_777]);

    let test = r#"#[test] fn spawns() {
        let words = ["-c", "cd elsewhere; $0", env!("CARGO_BIN_EXE_engine")];
        assert!(std::process::Command::new("sh").args(words).status().unwrap().success());
    }"#;
    project.write("tests/cli.rs", test);
    let cargo = project.inside(sandbox.command(env!("CARGO"))).args(["test", "--test", "cli"]);
    cargo.env("RETRY_COVERAGE_OUT", "plain.csv").exits(0);
    assert_eq!(sandbox.report("plain.csv").figures("in_child"), [1, 777_777]);
}

#[test]
fn a_child_whose_variable_is_emptied_is_left_out() {
    let sandbox = Sandbox::new();
    let project = built(&sandbox);
    let command = sandbox.command(project.built("engine")).args(["env -i RETRY_COVERAGE_OUT= $0"]);
    command.env("RETRY_COVERAGE_OUT", "out.csv").exits(0);
    assert!(!sandbox.read("out.csv").contains("in_child"));
}
