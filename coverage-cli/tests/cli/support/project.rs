//! A user's crate, built against this checkout's library.

use std::path::{Path, PathBuf};

use super::libraries::{WITH_RECORDER, WITHOUT_RECORDER};
use super::{Cmd, Report, Sandbox};

const PACKAGE: &str = "[package]\nname = 'engine'\nedition = '2024'\n";

/// A sandbox with a Cargo project, each of whose crates can use `retry_coverage` and `tokio`.
pub struct Project<'a> {
    sandbox: &'a Sandbox,
    folder: PathBuf,
}

impl<'a> Project<'a> {
    /// A package `engine` in `folder`. `manifest` follows its `[dependencies]`.
    pub fn new(sandbox: &'a Sandbox, folder: &str, manifest: &str) -> Self {
        let project = Self { sandbox, folder: sandbox.path(folder) };
        project.write("Cargo.toml", &format!("{PACKAGE}[dependencies]\n{manifest}\n"));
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

    /// Runs Cargo, and returns its output.
    #[track_caller]
    pub fn cargo(&self, words: &[&str], variables: &[(&str, &Path)]) -> String {
        let cargo = self.inside(self.sandbox.command(env!("CARGO")).args(words));
        variables.iter().fold(cargo, |cargo, (name, value)| cargo.env(name, value)).exits(0).stdout
    }

    /// What `cargo build` has made.
    pub fn built(&self, name: &str) -> PathBuf {
        self.sandbox.path("target/debug").join(name)
    }

    /// A command in the project's folder, in which Cargo finds the libraries.
    pub fn inside(&self, command: Cmd) -> Cmd {
        let flags = WITH_RECORDER.join("\x1f");
        let command =
            command.env("CARGO_ENCODED_RUSTFLAGS", &flags).env("CARGO_ENCODED_RUSTDOCFLAGS", flags);
        let command = command
            .env("CARGO_TARGET_DIR", self.sandbox.path("target"))
            .env("CARGO_INCREMENTAL", "0");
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

/// Builds the unit tests of a crate `engine` that installs the allocator on its first line, and then
/// has this source. The binary is `tests`. `flags` go to rustc.
#[track_caller]
pub fn build_tests(sandbox: &Sandbox, source: &str, flags: &[&str]) -> PathBuf {
    compile(sandbox, &format!("retry_coverage::install!();\n{source}"), &WITH_RECORDER, flags)
}

/// Like [`build_tests`], for a crate whose first line is empty, and which has only the library's scopes.
#[track_caller]
pub fn build_unedited_tests(sandbox: &Sandbox, source: &str, flags: &[&str]) -> PathBuf {
    compile(sandbox, &format!("\n{source}"), &WITHOUT_RECORDER, flags)
}

/// A shell command that builds `src/lib.rs` as [`build_unedited_tests`] does, and runs its tests.
pub fn build_and_test_command() -> String {
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc").display().to_string();
    let words = [rustc].into_iter().chain(WITHOUT_RECORDER.iter().cloned());
    let words = Vec::from_iter(words.map(|word| shlex::try_quote(&word).unwrap().into_owned()));
    format!("CARGO_PKG_NAME=engine {} {AS_CARGO} -Awarnings && ./tests", words.join(" "))
}

const AS_CARGO: &str =
    "src/lib.rs --test --crate-name=engine --edition=2024 -Cdebuginfo=2 -o tests";

/// Calls rustc as Cargo would.
#[track_caller]
fn compile(sandbox: &Sandbox, source: &str, libraries: &[String], flags: &[&str]) -> PathBuf {
    sandbox.write("Cargo.toml", format!("{PACKAGE}[workspace]\n"));
    sandbox.write("src/lib.rs", source);
    let rustc = sandbox.command(Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc
        .args(AS_CARGO.split(' '))
        .args(libraries)
        .args(flags)
        .env("CARGO_PKG_NAME", "engine")
        .exits(0);
    sandbox.path("tests")
}
