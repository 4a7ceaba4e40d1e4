//! What a gate needs in order to know that a run is whole and current: its program, its tests and
//! its source.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{Symbols, programs};
use crate::format::frame::Frame;
use crate::format::function::canonical;
use crate::format::journal::Journal;
use crate::format::row::{Row, Status, is_test_name};
use crate::format::source;

/// None for a journal of format 1.
pub fn rows(journal: &Journal, symbols: &Symbols) -> Vec<Row<'static>> {
    let is_format_1 = journal.threads.is_empty() && journal.root.is_none();
    let Some(module) = journal.modules.first().filter(|_| !is_format_1) else {
        return Vec::new();
    };
    let program = programs::without_hash(module.path.rsplit('/').next().unwrap_or_default());
    let tests = tests(journal, symbols).into_iter().map(|test| format!("{program}::{test}"));
    let ran =
        [program.to_owned()].into_iter().chain(tests).map(|name| Row::event(Status::Ran, name));
    let sources = symbols.program(journal).into_iter().flat_map(|program| &program.sources);
    ran.chain(sources.map(|source| Row::event(Status::Source, source.clone()))).collect()
}

/// libtest names a thread after each test. A pool may number its threads by the machine's cores, so
/// names that differ only in a final number count as one, unless test code has such a function.
fn tests<'a>(journal: &'a Journal, symbols: &Symbols) -> BTreeSet<&'a str> {
    let of_tests = symbols.of_nodes(journal).into_iter().flatten().filter(|symbol| symbol.is_test);
    let texts = HashSet::from_iter(of_tests.map(|symbol| symbol.text.as_str()));
    let last = |name: &str| name.rsplit("::").next().unwrap_or(name).to_owned();
    let functions = HashSet::from_iter(
        texts.into_iter().map(|text| last(&canonical(Frame::parse(text).function))),
    );
    let names = journal.threads.iter().filter_map(|thread| match journal.name(thread.name) {
        name if thread.is_test => Some(name),
        name if !is_test_name(name) => None,
        name if name.contains("::") || functions.contains(name) => Some(name),
        name => Some(name.trim_end_matches(|c: char| c.is_ascii_digit())),
    });
    names.collect()
}

/// Describes the Rust files of the packages that hold these files of the workspace, and those of
/// these files that are not Rust.
pub fn sources(workspace: &Path, files: &[PathBuf]) -> Vec<String> {
    let is_rust = |path: &Path| path.extension() == Some("rs".as_ref());
    let is_package = |folder: &Path| folder.join("Cargo.toml").is_file();
    let package_of = |file: &PathBuf| {
        Some(workspace.join(file).ancestors().find(|it| is_package(it))?.to_owned())
    };
    let packages =
        BTreeSet::from_iter(files.iter().filter(|file| is_rust(file)).filter_map(package_of));
    let mut folders = Vec::from_iter(packages.into_iter().filter(|it| it.starts_with(workspace)));
    let mut found = BTreeSet::from_iter(files.iter().filter(|file| !is_rust(file)).cloned());
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if kind.is_dir() {
                // Cargo marks its output folders as caches.
                let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                folders.extend(
                    (!is_hidden && !is_package(&path) && !path.join("CACHEDIR.TAG").exists())
                        .then_some(path),
                );
            } else if kind.is_file() && is_rust(&path) {
                found.insert(path);
            }
        }
    }
    let describe = |path: PathBuf| {
        Some(source::describe(path.strip_prefix(workspace).ok()?.to_str()?, &fs::read(&path).ok()?))
    };
    found.into_iter().filter_map(describe).collect()
}
