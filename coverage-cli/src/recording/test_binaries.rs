//! Learning which test binaries Cargo and nextest ran. One without the allocator leaves no journal.
//!
//! Both start each binary through the target's runner, so this program stands in as that runner. It
//! notes the binary, and then becomes it, or the user's own runner.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, iter};

use anyhow::{Context, Result};
use cargo_config2::{Config, ResolveOptions};
use retry_coverage::format::journal::Journal;
use retry_coverage::format::programs::without_hash;

/// The first argument, when this program is the runner. The target and the binary follow.
pub const AS_RUNNER: &str = "--as-cargo-runner";
const LIST: &str = "RETRY_COVERAGE_INTERNAL_TEST_BINARIES";
/// With a runner's variable behind it, this names the value that the user gave that variable.
const SAVED: &str = "RETRY_COVERAGE_INTERNAL_";

/// The targets that run here, each with the variable of its runner.
fn targets() -> [(String, String); 2] {
    ["gnu", "musl"].map(|library| {
        let target = format!("{}-unknown-linux-{library}", env::consts::ARCH);
        let variable = format!("CARGO_TARGET_{}_RUNNER", target.to_uppercase().replace('-', "_"));
        (target, variable)
    })
}

/// Has a command note its test binaries in `list`.
pub fn watch(command: &mut Command, list: &Path) {
    for (target, variable) in targets() {
        command.envs(env::var_os(&variable).map(|theirs| (format!("{SAVED}{variable}"), theirs)));
        // Cargo splits this at spaces, which our real path may have.
        command.env(variable, format!("/proc/{}/exe {AS_RUNNER} {target}", std::process::id()));
    }
    command.env(LIST, list);
}

/// `words` are those after [`AS_RUNNER`]. Returns only if the binary cannot be started.
pub fn stand_in(words: &[OsString]) -> Result<std::convert::Infallible> {
    let [target, binary, arguments @ ..] = words else {
        anyhow::bail!("{AS_RUNNER} is for Cargo's use")
    };
    note(binary.as_ref(), arguments);
    let mut variables = BTreeMap::from_iter(env::vars_os());
    variables.remove(OsStr::new(LIST));
    for (_, variable) in targets() {
        match variables.remove(OsStr::new(&format!("{SAVED}{variable}"))) {
            Some(theirs) => variables.insert(variable.into(), theirs),
            None => variables.remove(OsStr::new(&variable)),
        };
    }
    let cargo_ran_in = fs::read_link(format!("/proc/{}/cwd", parent_id())).or(env::current_dir())?;
    let options = ResolveOptions::default().env(variables.clone());
    let runner = Config::load_with_options(cargo_ran_in, options)
        .and_then(|config| config.runner(&*target.to_string_lossy()))
        .context("cannot read Cargo's configuration to find the target's runner")?;
    let mut words = (runner.into_iter().flat_map(|it| iter::once(it.path.into()).chain(it.args)))
        .chain(words[1..].iter().cloned());
    let program = words.next().unwrap_or_default();
    let error = Command::new(&program).args(words).env_clear().envs(variables).exec();
    Err(error).with_context(|| format!("cannot start {program:?}"))
}

/// An entry is the binary's real path and its arguments. Each ends in NUL, and one more ends the entry.
fn note(binary: &Path, arguments: &[OsString]) -> Option<()> {
    // Cargo copies a program out from under its hashed name before it runs it, but not a test.
    let name = binary.file_name()?.to_str()?;
    (without_hash(name) != name && arguments.iter().all(|it| it != "--list")).then_some(())?;
    let path = binary.canonicalize().ok()?.into_os_string();
    let words = iter::once(&path).chain(arguments).filter(|word| !word.is_empty());
    let entry = Vec::from_iter(
        words.flat_map(|word| word.as_bytes().iter().copied().chain([0])).chain([0]),
    );
    File::options().append(true).create(true).open(env::var_os(LIST)?).ok()?.write_all(&entry).ok()
}

/// The binaries in `list` that have no journal, each with whether it had a test to run.
pub fn unrecorded(list: &Path, journals: &[Journal]) -> BTreeMap<PathBuf, bool> {
    let list = fs::read(list).unwrap_or_default();
    let words = Vec::from_iter(list.split(|&byte| byte == 0).map(OsStr::from_bytes));
    let mut found = BTreeMap::new();
    for (binary, arguments) in words.split(|word| word.is_empty()).filter_map(<[_]>::split_first) {
        let is_its =
            |journal: &Journal| journal.modules.first().is_some_and(|it| *it.path == **binary);
        if !journals.iter().any(is_its) {
            let has_tests = found.entry(PathBuf::from(binary)).or_insert(false);
            *has_tests = *has_tests || !lists_no_test(binary, arguments);
        }
    }
    found
}

/// Only libtest is asked, since another harness might ignore `--list` and run its tests again.
fn lists_no_test(binary: &OsStr, arguments: &[&OsStr]) -> bool {
    let is_libtest =
        |bytes: Vec<u8>| memchr::memmem::find(&bytes, b"RUST_TEST_SHUFFLE_SEED").is_some();
    let list = || Command::new(binary).arg("--list").args(arguments).stdin(Stdio::null()).output();
    fs::read(binary).is_ok_and(is_libtest)
        && list().is_ok_and(|it| {
            it.status.success() && memchr::memmem::find(&it.stdout, b": test").is_none()
        })
}
