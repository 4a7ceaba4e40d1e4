//! A std that is linked dynamically bypasses the allocator, and trades blocks with it.

use crate::support::{Project, Sandbox};

const PROGRAM: &str = r#"
retry_coverage::install!();
fn formats() { std::hint::black_box(format!("{:>60000}", std::hint::black_box(1))); }
fn main() {
    formats();
    let mut from_std = std::env::current_dir().unwrap().into_os_string().into_encoded_bytes();
    from_std.extend([1; 1000]);
    std::thread::spawn(move || drop(from_std)).join().unwrap();
}
"#;

#[test]
fn it_is_named_as_the_cause_and_preloading_sees_everything() {
    let sandbox = Sandbox::new();
    let project = Project::new(&sandbox, "", "[workspace]");
    project.write("src/main.rs", PROGRAM);
    project.cargo(&["rustc", "--", "-Cprefer-dynamic"], &[]);
    let folder = sandbox.command("rustc").args(["--print", "target-libdir"]).exits(0).stdout;
    let cli = |words| {
        sandbox.cli(words).args([project.built("engine")]).env("LD_LIBRARY_PATH", folder.trim())
    };
    cli("run --no-preload --").exits(4).tells("prefer-dynamic");
    sandbox.cli("check out.csv --fail-under 0").exits(4).tells("prefer-dynamic");
    cli("doctor --no-preload --").exits(4).prints("prefer-dynamic");
    cli("run --").exits(0);
    assert!(sandbox.report("out.csv").figures("engine::formats")[1] >= 60_000);
}
