//! The libraries that fixtures link. They are built once, and each fixture is then compiled by itself.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// rustc's flags for linking this checkout's library with its recorder, and tokio.
pub static WITH_RECORDER: LazyLock<Vec<String>> = LazyLock::new(|| {
    let tokio = "tokio = { version = '1', features = ['rt-multi-thread', 'sync'] }";
    build("with-recorder", "", tokio)
});

/// The same for the library as a production build has it, which links much faster.
pub static WITHOUT_RECORDER: LazyLock<Vec<String>> =
    LazyLock::new(|| build("without-recorder", ", default-features = false", ""));

/// Under nextest each test is a process, so they take turns, and all but the first find it built.
fn build(name: &str, options: &str, more: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let manifest = format!(
        "[package]\nname = 'libraries'\nedition = '2024'\n[workspace]\n[lib]\npath = 'lib.rs'\n\
         [profile.dev]\ndebug = 'line-tables-only'\nincremental = false\n\
         [dependencies]\nretry-coverage = {{ path = {:?}{options} }}\n{more}\n",
        workspace.join("alloc-hook")
    );
    fs::create_dir_all(&folder).unwrap();
    let turn = fs::File::create(folder.join("turn")).unwrap();
    turn.lock().unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.join("lib.rs"), "").unwrap();
    fs::copy(workspace.join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--offline",
        "--message-format=json-render-diagnostics",
        "--target-dir=target",
    ]);
    let built = cargo.current_dir(&folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let external = |message: Value| {
        let name = message["target"]["name"]
            .as_str()
            .filter(|it| ["retry_coverage", "tokio"].contains(it))?;
        Some(format!("--extern={name}={}", message["filenames"][0].as_str()?))
    };
    let dependencies = folder.join("target/debug/deps");
    let externals = messages.map(Result::unwrap).filter_map(external);
    externals.chain([format!("-Ldependency={}", dependencies.display())]).collect()
}
