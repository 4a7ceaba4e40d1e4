//! A test binary without the allocator is named, whatever Cargo prints.

use crate::support::{Project, Sandbox};

fn built(sandbox: &Sandbox) -> Project<'_> {
    let project = Project::new(sandbox, "", "[lib]\ndoctest = false\n[workspace]");
    let test = "#[test] fn fills() { std::hint::black_box(vec![1_u8; 5000]); }";
    let is_unseen = r#"#[test] fn sees_no_runner() {
        assert!(std::env::vars().all(|(_, value)| !value.contains("--as-cargo-runner")));
    }"#;
    project.write(
        "src/lib.rs",
        &format!("#[cfg(test)] retry_coverage::install!();\n{test}{is_unseen}"),
    );
    project.write("src/main.rs", "fn main() {}");
    project.write("tests/forgotten-one.rs", test);
    project.cargo(&["test", "--no-run"], &[]);
    project
}

#[test]
fn a_binary_with_tests_and_no_allocator_is_named_until_it_is_left_out() {
    let sandbox = Sandbox::new();
    let project = built(&sandbox);
    for flag in ["-q", "-v"] {
        let doctor = project.cli("doctor --no-preload -- cargo test").args([flag]).exits(4);
        assert_eq!(doctor.stdout.matches("problem").count(), 1, "{doctor}");
        doctor.prints("forgotten_one-");
        project
            .cli("run --no-preload -- cargo test")
            .args([flag])
            .exits(4)
            .tells("--leave-out forgotten_one")
            .omits("--leave-out engine");
    }
    project.cli("check out.csv --fail-under 0 --include-tests").exits(4).tells("forgotten_one");
    project.cli("run --no-preload --leave-out forgotten-one -- cargo test").exits(0);
    project.cli("doctor --no-preload --leave-out forgotten_one -- cargo test").exits(0);
    project.cli("run --no-preload -- cargo test sees_no_runner").exits(0);
}

#[test]
fn the_users_own_runner_still_runs() {
    let sandbox = Sandbox::new();
    let project = built(&sandbox);
    project.write("runner.sh", "echo through $1; shift; exec \"$@\"");
    project.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'sh runner.sh file'");
    project.cli("run --no-preload -- cargo test --lib").exits(0).prints("through file");
    let name =
        format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", std::env::consts::ARCH.to_uppercase());
    let command =
        project.cli("run --no-preload -- cargo test --lib").env(&name, "sh runner.sh variable");
    command.exits(0).prints("through variable");
}
