//! A user's crate, built by Cargo against this checkout's library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Cmd, Report, Sandbox};

/// The one build folder of all projects.
fn target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects")
}

/// A sandbox with a Cargo project. No other project is built while this lives.
pub struct Project<'a> {
    sandbox: &'a Sandbox,
    folder: PathBuf,
    _turn: fs::File,
}

impl<'a> Project<'a> {
    /// A package `engine` in `folder`. `manifest` follows its `[dependencies]`.
    pub fn new(sandbox: &'a Sandbox, folder: &str, manifest: &str) -> Self {
        // A file lock, since nextest gives each test a process.
        let turn = fs::File::create(target().with_extension("lock")).unwrap();
        turn.lock().unwrap();
        let project = Self { sandbox, folder: sandbox.path(folder), _turn: turn };
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let library = workspace.join("alloc-hook");
        let tokio = r#"{ version = "1", features = ["rt-multi-thread", "sync"] }"#;
        project.write(
            "Cargo.toml",
            &format!(
                "[package]\nname = 'engine'\nedition = '2024'\n\
                 [profile.dev.package.'*']\ndebug = 'line-tables-only'\n\
                 [dependencies]\nretry-coverage.path = {library:?}\ntokio = {tokio}\n{manifest}\n"
            ),
        );
        project.write("Cargo.lock", &fs::read_to_string(workspace.join("Cargo.lock")).unwrap());
        project
    }

    pub fn write(&self, file: &str, content: &str) {
        self.sandbox.write(self.folder.join(file).to_str().unwrap(), content);
    }

    /// A package with no dependencies but those in `manifest`.
    pub fn add_package(&self, folder: &str, name: &str, manifest: &str, source: &str) {
        let head = format!("[package]\nname = '{name}'\nversion = '1.2.3'\nedition = '2024'\n");
        self.write(&format!("{folder}/Cargo.toml"), &(head + manifest));
        self.write(&format!("{folder}/src/lib.rs"), source);
    }

    /// Runs Cargo with no time limit, and returns its output.
    pub fn cargo(&self, words: &[&str], variables: &[(&str, &Path)]) -> Vec<u8> {
        let built = Command::new(env!("CARGO"))
            .arg("--offline")
            .args(words)
            .envs([("CARGO_TARGET_DIR", target()), ("CARGO_INCREMENTAL", "0".into())])
            .envs(variables.iter().copied())
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        built.stdout
    }

    /// What `cargo build` has made.
    pub fn built(&self, name: &str) -> PathBuf {
        target().join("debug").join(name)
    }

    /// A command in the project's folder, for which Cargo finds everything built.
    pub fn inside(&self, command: Cmd) -> Cmd {
        let command = command.env("CARGO_TARGET_DIR", target()).env("CARGO_INCREMENTAL", "0");
        command.env("CARGO_NET_OFFLINE", "true").in_folder(self.folder.clone())
    }

    pub fn cli(&self, words: &str) -> Cmd {
        self.inside(self.sandbox.cli(words))
    }

    /// Records a program from [`Self::built`], and reports on it.
    #[track_caller]
    pub fn report_on(&self, name: &str) -> Report {
        self.cli("run -o").args([self.sandbox.path("out.csv"), self.built(name)]).exits(0);
        self.sandbox.report("out.csv")
    }
}

/// Builds the unit tests of a crate `engine` with this `src/lib.rs`, and returns their binary.
///
/// `flags` go to rustc for that crate alone, so all projects share one build of the dependencies.
pub fn build_tests(sandbox: &Sandbox, source: &str, flags: &[&str]) -> PathBuf {
    let project = Project::new(sandbox, "", "[workspace]");
    // Written last, so that Cargo finds it newer than another project's build.
    sandbox.write("src/lib.rs", format!("retry_coverage::install!();\n{source}"));
    let words = "rustc --lib --profile test --message-format json-render-diagnostics --".split(' ');
    let built = project.cargo(&Vec::from_iter(words.chain(flags.iter().copied())), &[]);
    let messages = serde_json::Deserializer::from_slice(&built).into_iter::<Value>();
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
