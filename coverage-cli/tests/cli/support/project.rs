//! A user's crate, built by Cargo against this checkout's library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::Sandbox;

/// Builds the unit tests of a crate `engine` with this `src/lib.rs`, and returns their binary.
///
/// `flags` go to rustc for that crate alone, so all projects share one build of the dependencies.
pub fn build_tests(sandbox: &Sandbox, source: &str, flags: &[&str]) -> PathBuf {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let library = workspace.join("alloc-hook");
    let tokio = r#"{ version = "1", features = ["rt-multi-thread", "sync"] }"#;
    sandbox.write(
        "Cargo.toml",
        format!(
            "[package]\nname = 'engine'\nedition = '2024'\n[workspace]\n\
             [dependencies]\nretry-coverage.path = {library:?}\ntokio = {tokio}\n\
             [profile.dev.package.'*']\ndebug = 'line-tables-only'\n"
        ),
    );
    sandbox.write("Cargo.lock", fs::read(workspace.join("Cargo.lock")).unwrap());
    // A file lock, since nextest gives each test a process.
    let turn =
        fs::File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects.lock")).unwrap();
    turn.lock().unwrap();
    // Written last, so that Cargo finds it newer than another project's build.
    sandbox.write("src/lib.rs", format!("retry_coverage::install!();\n{source}"));
    let built = Command::new(env!("CARGO"))
        .args(
            "rustc --offline --lib --profile test --message-format json-render-diagnostics --"
                .split(' '),
        )
        .args(flags)
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects"))
        .env("CARGO_INCREMENTAL", "0")
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let binary = messages
        .filter_map(|message| Some(PathBuf::from(message.unwrap()["executable"].as_str()?)))
        .last()
        .unwrap();
    // A copy would be open for writing while another test forks, and then could not be run.
    let kept = sandbox.path("tests");
    assert!(Command::new("mv").args([&binary, &kept]).status().unwrap().success());
    let _ = Command::new("mv")
        .args([binary.with_extension("dwp"), kept.with_extension("dwp")])
        .output();
    kept
}
