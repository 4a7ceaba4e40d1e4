//! Which lines of the workspace are test code.
//!
//! Debug info does not say, so this asks what the compiler was given: the manifest for a package's
//! targets, and the source for its modules and their attributes. In doubt, code is the product's.

mod outline;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::manifest::{Manifests, normal};
use super::paths::{Place, Source};
use outline::Outline;

/// The folders in which Cargo looks for tests and benchmarks.
const TEST_FOLDERS: [&str; 2] = ["tests", "benches"];
/// The crates that rustdoc makes of doctests.
const DOCTEST_CRATES: [&str; 3] = ["rust_out::", "doctest_bundle_", "doctest_runner_"];

/// Reads each file once.
#[derive(Default)]
pub struct TestCode {
    manifests: Manifests,
    outlines: RefCell<HashMap<PathBuf, Rc<Outline>>>,
    whole_files: RefCell<HashMap<PathBuf, bool>>,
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
    /// For a file whose modules lie beside it: a crate's root, or one that `#[path]` names.
    fn beside(file: &Path, is_test: bool) -> Self {
        let file = normal(file);
        Self { folder: file.parent().unwrap_or(&file).to_owned(), file, is_test }
    }
}

/// C and C++ have no manifest to ask. GoogleTest makes each test a function `TestBody`.
fn is_c_test(function: &str, Source { file, package }: &Source) -> bool {
    let mut folders = file.strip_prefix(package).into_iter().flatten();
    folders.any(|folder| ["tests", "test", "benches"].iter().any(|name| folder == *name))
        || function.contains("_Test::TestBody")
}

impl TestCode {
    pub fn holds(&self, function: &str, place: Option<&Place>, line: Option<u32>) -> bool {
        let mut paths = function.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | ':'));
        let is_doctest = |path: &str| DOCTEST_CRATES.iter().any(|name| path.starts_with(name));
        paths.find(|path| path.contains("::")).is_some_and(is_doctest)
            || place.and_then(|place| place.source.as_ref()).is_some_and(|source| {
                if source.file.extension() != Some("rs".as_ref()) {
                    return is_c_test(function, source);
                }
                self.is_whole_file(source)
                    || line.is_some_and(|line| self.outline(&source.file).is_test_line(line))
            })
    }

    fn outline(&self, file: &Path) -> Rc<Outline> {
        let mut known = self.outlines.borrow_mut();
        known.entry(file.to_owned()).or_insert_with(|| Outline::of_file(file).into()).clone()
    }

    fn is_whole_file(&self, source @ Source { file, package }: &Source) -> bool {
        *self.whole_files.borrow_mut().entry(file.clone()).or_insert_with(|| {
            if TEST_FOLDERS.iter().any(|folder| file.starts_with(package.join(folder))) {
                return true;
            }
            // Most are the product's and lie where their module's name says, so few others need to be read.
            let is_on_the_way = |it: &Reached| it.file == *file || file.starts_with(&it.folder);
            self.search(source, is_on_the_way) != Some(false)
                && self.search(source, |_| true) == Some(true)
        })
    }

    /// Whether every way from a crate's root to the file is test code. `None` if there is no way.
    fn search(&self, source: &Source, is_wanted: impl Fn(&Reached) -> bool) -> Option<bool> {
        let (mut queue, mut seen) = (self.roots(&source.package), HashSet::default());
        let mut found = None;
        while let Some(reached) = queue.pop() {
            if reached.file == source.file {
                found = Some(reached.is_test && found != Some(false));
            } else if is_wanted(&reached) && seen.insert(reached.clone()) {
                queue.extend(self.modules_of(&reached));
            }
        }
        found
    }

    fn roots(&self, package: &Path) -> Vec<Reached> {
        let manifest = self.manifests.of(package);
        let found =
            ["src/bin", "examples"].into_iter().flat_map(|folder| package.join(folder).read_dir());
        let found = found.flatten().flatten().flat_map(|it| [it.path().join("main.rs"), it.path()]);
        let usual = ["src/lib.rs", "src/main.rs"].map(|file| package.join(file));
        let products = manifest.product_roots.into_iter().chain(usual).chain(found);
        let tests = manifest.test_roots.iter().map(|root| Reached::beside(root, true));
        tests.chain(products.map(|root| Reached::beside(&root, false))).collect()
    }

    fn modules_of(&self, parent: &Reached) -> Vec<Reached> {
        let outline = self.outline(&parent.file);
        let reach = |module: &outline::Module| {
            let is_test = parent.is_test || outline.is_test_line(module.line);
            let inside = parent.folder.join(&module.inside);
            match &module.path {
                Some(path) if module.inside.as_os_str().is_empty() => {
                    Reached::beside(&parent.file.with_file_name("").join(path), is_test)
                }
                Some(path) => Reached::beside(&inside.join(path), is_test),
                None => {
                    let folder = inside.join(&module.name);
                    let file = Some(folder.with_extension("rs")).filter(|file| file.exists());
                    Reached { file: file.unwrap_or_else(|| folder.join("mod.rs")), folder, is_test }
                }
            }
        };
        outline.modules.iter().map(reach).collect()
    }
}
