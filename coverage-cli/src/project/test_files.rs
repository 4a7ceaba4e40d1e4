//! Which Rust files are compiled only for tests. Cargo names each crate's first file, and the `mod`
//! items lead to the rest.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use retry_coverage::symbols::normal;

use super::cargo::{Package, Target};
use super::outline::{Module, Outline};
use super::sources::rust_files_of;
use crate::files;

/// A larger file was generated, and holds no tests.
const LARGEST_FILE: u64 = 8 << 20;

/// Parses each file once.
#[derive(Default)]
pub struct Outlines {
    by_file: RefCell<HashMap<PathBuf, Option<Arc<Outline>>>>,
    /// By package folder.
    with_paths: RefCell<HashMap<PathBuf, bool>>,
}

impl Outlines {
    /// `None` for a file that is missing or does not parse.
    pub fn of(&self, file: &Path) -> Option<Arc<Outline>> {
        let parse = || {
            file.metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST_FILE)?;
            Outline::parse(&files::read_source(file).ok()?).map(Arc::new)
        };
        self.by_file.borrow_mut().entry(file.to_owned()).or_insert_with(parse).clone()
    }

    /// Whether every way from one of a package's targets to a file passes through test code.
    pub fn is_test_file(&self, file: &Path, package @ Package { targets, .. }: &Package) -> bool {
        // Most files lie where their module's name says, so few others need to be parsed.
        let found = match self.search(file, targets, |it| file.starts_with(&it.folder)) {
            Some(true) | None if self.names_paths(package) => self.search(file, targets, |_| true),
            found => found,
        };
        // A macro may declare a module where no parser can see it. Its folder then tells whose it is.
        let in_folder_of = |is_test| {
            let mut folders =
                targets.iter().filter(|it| it.is_test == is_test).filter_map(|it| it.file.parent());
            folders.any(|folder| file.starts_with(folder))
        };
        found.unwrap_or_else(|| in_folder_of(true) && !in_folder_of(false))
    }

    /// Whether any of a package's modules is given a path, and so may lie anywhere.
    fn names_paths(&self, package: &Package) -> bool {
        let names_one = |file: PathBuf| {
            let text = files::read_source(&file).unwrap_or_default();
            ["[path", "cfg_attr", "include!"].iter().any(|word| text.contains(word))
                && self
                    .of(&file)
                    .is_none_or(|it| it.modules.iter().any(|module| module.path.is_some()))
        };
        let search = || rust_files_of(&package.folder).any(names_one);
        *self.with_paths.borrow_mut().entry(package.folder.clone()).or_insert_with(search)
    }

    /// `None` if there is no way to the file through modules that `is_wanted` picks.
    fn search(
        &self,
        file: &Path,
        targets: &[Target],
        is_wanted: impl Fn(&Reached) -> bool,
    ) -> Option<bool> {
        let mut queue =
            Vec::from_iter(targets.iter().map(|it| Reached::beside(&it.file, it.is_test)));
        let (mut seen, mut found) = (HashSet::default(), None);
        while let Some(reached) = queue.pop() {
            if reached.file == file {
                found = Some(reached.is_test && found != Some(false));
            } else if is_wanted(&reached) && seen.insert(reached.clone()) {
                let outline = self.of(&reached.file);
                queue
                    .extend(outline.iter().flat_map(|it| &it.modules).map(|it| reached.follow(it)));
            }
        }
        found
    }
}

/// A module's file, as one chain of `mod` items leads to it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Reached {
    file: PathBuf,
    /// Where its own modules' files are.
    folder: PathBuf,
    is_test: bool,
}

impl Reached {
    /// For a file whose modules lie beside it: a crate's first, or one that `#[path]` names.
    fn beside(file: &Path, is_test: bool) -> Self {
        let file = normal(file);
        Self { folder: file.parent().unwrap_or(&file).to_owned(), file, is_test }
    }

    fn follow(&self, module: &Module) -> Self {
        let (is_test, inside) = (self.is_test || module.is_test, self.folder.join(&module.inside));
        match &module.path {
            Some(path) if module.inside.as_os_str().is_empty() => {
                Self::beside(&self.file.with_file_name("").join(path), is_test)
            }
            Some(path) => Self::beside(&inside.join(path), is_test),
            None => {
                let folder = inside.join(&module.name);
                let file = Some(folder.with_extension("rs")).filter(|file| file.exists());
                Self { file: file.unwrap_or_else(|| folder.join("mod.rs")), folder, is_test }
            }
        }
    }
}
