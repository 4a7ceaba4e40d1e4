//! The command beside a site reaches that site again.

use crate::support::{Project, Sandbox, row};

const LIBRARY: &str = r#"
retry_coverage::install!();
macro_rules! sites { ($($name:ident)*) => {$(pub fn $name() { std::hint::black_box(vec![1_u8; 5000]); })*} }
sites!(in_ignored in_gated in_worker in_program);
#[test] #[ignore] fn ignored() { in_ignored() }
#[test] #[cfg(feature = "gpu")] fn gated() { in_gated() }
#[test] fn spawns() {
    std::thread::Builder::new().name("worker_1".into()).spawn(in_worker).unwrap().join().unwrap();
}
"#;

#[test]
fn it_runs_an_ignored_test_a_gated_one_and_a_plain_program_but_no_worker_thread() {
    let sandbox = Sandbox::new();
    let project =
        Project::new(&sandbox, "", "[features]\ngpu = []\n[lib]\ndoctest = false\n[workspace]");
    project.write("src/lib.rs", LIBRARY);
    let main = r#"fn main() { if std::env::args().any(|it| it == "it's $HOME") { engine::in_program() } }"#;
    project.write("src/main.rs", main);
    project.cargo(&["test", "--no-run", "--features", "gpu"], &[]);
    let both = r#"cargo test --features gpu -- --include-ignored && cargo run -- "it's \$HOME""#;
    project.cli("run -- sh -c").args([both]).exits(0);
    let report = sandbox.report("out.csv");
    assert!(report.site("in_worker")["command"].is_null());
    for site in ["in_program", "in_ignored", "in_gated"] {
        let command = report.site(site)["command"].as_str().unwrap();
        project.cli("run -- sh -c").args([command]).exits(0);
        let again = sandbox.report("out.csv");
        let reached =
            Vec::from_iter(again.functions().into_iter().filter(|it| it.contains("::in_")));
        assert_eq!(reached, [format!("engine::{site}")], "{command}");
    }
}

#[test]
fn a_row_of_release_1_gets_one_only_if_its_thread_was_a_tests() {
    let at = |site: &str, thread| {
        row(&format!("db::{site} (a.rs:1) -> suite::loads (t.rs:1)"), 1).with("test", thread)
    };
    let report =
        Sandbox::with_rows(&[at("a", "loads"), at("b", "tests::sorts"), at("c", "worker_1")])
            .report("out.csv");
    assert_eq!(report.site("db::a")["command"], "cargo test -- --exact loads --include-ignored");
    assert!(
        report.site("db::b")["command"].is_string() && report.site("db::c")["command"].is_null()
    );
}
