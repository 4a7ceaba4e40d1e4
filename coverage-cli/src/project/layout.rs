//! Where a recorded project lies on this machine, and whose each of its files is.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use foldhash::HashMap;
use retry_coverage::format::frame::{EXTERNAL, dependency, in_project};
use retry_coverage::format::programs;
use retry_coverage::symbols::{external, normal};

use super::cargo::{self, MANIFEST, Package, Workspace};
use super::checkout::Checkout;
use super::outline::Outline;
use super::sources::{FilesByName, rust_files_of};
use super::test_files::Outlines;

/// Stands for the folder in which a member's build script writes, below that of the member.
const GENERATED: &str = "OUT_DIR";

/// What a recording says of its project. A compiler's remap may have made these folders up.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Origin {
    /// Where its relative paths start.
    pub root: PathBuf,
    /// Where rustc ran for its own crates.
    pub build_folders: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub enum Placed {
    /// The user's own file, with its path from the project's root and its path on this machine.
    Own(String, PathBuf),
    /// The user's, and written by a build script.
    Generated(String),
    /// A dependency's, or nobody's.
    Other(String),
    /// Below the root when it was recorded, and not there now.
    Missing(String),
}

pub struct Project {
    /// The folder that own paths are shown from.
    pub root: PathBuf,
    /// Each recorded folder with the one that it is here. The first is the recording's root.
    folders: Vec<(PathBuf, PathBuf)>,
    workspaces: Vec<Workspace>,
    /// By folder.
    dependencies: RefCell<HashMap<PathBuf, Option<String>>>,
    files: OnceCell<FilesByName>,
    outlines: Outlines,
}

impl Project {
    /// `files` are those of the recording's frames.
    pub fn find(Origin { root, build_folders }: &Origin, files: &BTreeSet<&str>) -> Result<Self> {
        let files =
            Vec::from_iter(files.iter().filter(|file| dependency(file).is_none()).map(Path::new));
        let here =
            locate(root, Vec::from_iter(files.iter().copied().filter(|it| it.is_relative())))
                .with_context(|| {
                    format!("its source was in {}, and is neither there nor here", root.display())
                })?;
        let mut folders = vec![(normal(root), here)];
        for folder in build_folders.iter().map(|it| normal(it)).filter(|it| *it != normal(root)) {
            let whole = Vec::from_iter(files.iter().map(|file| normal(&root.join(file))));
            let inside = whole.iter().filter_map(|file| file.strip_prefix(&folder).ok());
            let here = locate(&folder, inside.collect());
            folders.extend(here.map(|here| (folder, here)));
        }
        let is_cargos = |(recorded, here): &&(PathBuf, PathBuf)| {
            build_folders.iter().any(|it| normal(it) == *recorded) && here.join(MANIFEST).is_file()
        };
        let workspaces = folders.iter().filter(is_cargos).map(|(_, here)| Workspace::of(here));
        let workspaces = workspaces.collect::<Result<Vec<_>>>()?;
        let root = if is_cargos(&&folders[0]) { &workspaces[0].root } else { &folders[0].1 };
        let (dependencies, files, outlines) = Default::default();
        Ok(Self { root: root.clone(), folders, workspaces, dependencies, files, outlines })
    }

    /// Whether it lies where the recording says.
    pub fn is_in_place(&self) -> bool {
        self.folders.iter().all(|(recorded, here)| recorded == here)
    }

    fn members(&self) -> impl Iterator<Item = &Package> {
        self.workspaces.iter().flat_map(|workspace| &workspace.members)
    }

    /// Whether Cargo builds a crate of one of these names here. True if Cargo builds nothing.
    pub fn builds_any(&self, crates: &BTreeSet<&str>) -> bool {
        let mut targets = self.members().flat_map(|member| &member.targets);
        self.workspaces.is_empty() || targets.any(|target| crates.contains(&*target.crate_name))
    }

    fn member_holding(&self, file: &Path) -> Option<&Package> {
        let folder = cargo::nearest(file.parent()?)?;
        self.members().find(|member| member.folder == folder)
    }

    /// A member may lie outside the root.
    fn shown(&self, path: &Path) -> String {
        let mut ways = self.root.ancestors().enumerate();
        let way = ways.find_map(|(up, folder)| Some((up, path.strip_prefix(folder).ok()?)));
        let (up, rest) = way.unwrap_or((0, path));
        in_project(&format!("{}{}", "../".repeat(up), rest.display()))
    }

    /// For a file as a recorded frame has it.
    pub fn place(&self, file: &str) -> Placed {
        if dependency(file).is_some() {
            return Placed::Other(file.to_owned());
        }
        let recorded = normal(&self.folders[0].0.join(file));
        let moves = self
            .folders
            .iter()
            .filter_map(|(from, to)| Some((to, recorded.strip_prefix(from).ok()?)));
        let moved = moves.min_by_key(|(_, inside)| inside.as_os_str().len());
        let path = moved.map_or(recorded.clone(), |(to, inside)| to.join(inside));
        let inside = path.strip_prefix(&self.root).unwrap_or(&path);
        if let Some((package, rest)) = generated(inside) {
            let member = self.members().find(|member| member.name == package);
            let shown = member.map(|member| self.shown(&member.folder.join(GENERATED).join(rest)));
            return shown.map_or_else(|| Placed::Other(external(&path)), Placed::Generated);
        }
        if path.is_file() {
            let real = || path.canonicalize().ok().and_then(|real| self.own(real));
            return self
                .own(path.clone())
                .or_else(real)
                .unwrap_or_else(|| self.in_dependency(&path));
        }
        if !file.ends_with(".rs") {
            // As under `-ffile-prefix-map`. Rust's remapped paths start at a package, so many end alike.
            let found =
                self.files.get_or_init(|| FilesByName::below(&self.root)).most_like(&recorded);
            let own = found.and_then(|found| self.own(self.root.join(found)));
            return own.unwrap_or_else(|| Placed::Other(external(&path)));
        }
        match in_versioned_folder(inside) {
            Some(shown) => Placed::Other(shown),
            None if inside.is_relative() => Placed::Missing(self.shown(&path)),
            None => Placed::Other(external(&path)),
        }
    }

    fn own(&self, path: PathBuf) -> Option<Placed> {
        let package =
            path.parent().and_then(cargo::nearest).filter(|_| !self.workspaces.is_empty());
        // CMake puts the projects that it fetches in this folder of its build.
        let is_fetched =
            |it: &Path| it.ends_with("_deps") && it.with_file_name("CMakeCache.txt").exists();
        let is_own = match package {
            Some(folder) if !self.root.starts_with(folder) => {
                self.members().any(|it| it.folder == folder)
            }
            _ if path.extension() == Some("rs".as_ref()) => path.starts_with(&self.root),
            _ => programs::holds(&self.root, &path) && !path.ancestors().any(is_fetched),
        };
        is_own.then(|| Placed::Own(self.shown(&path), path))
    }

    fn in_dependency(&self, path: &Path) -> Placed {
        let shown = || {
            let folder = cargo::nearest(path.parent()?).filter(|it| !self.root.starts_with(it))?;
            let mut known = self.dependencies.borrow_mut();
            let ask =
                || self.workspaces.iter().find_map(|workspace| workspace.dependency_in(folder));
            let package = known.entry(folder.to_owned()).or_insert_with(ask).as_ref()?;
            Some(format!("{package}/{}", path.strip_prefix(folder).ok()?.display()))
        };
        Placed::Other(shown().unwrap_or_else(|| external(path)))
    }

    /// `None` for a Rust file that does not parse.
    pub fn outline(&self, file: &Path) -> Option<Arc<Outline>> {
        self.outlines.of(file)
    }

    /// Whether a Rust file is compiled only for tests. `None` if Cargo did not build it.
    pub fn is_test_file(&self, file: &Path) -> Option<bool> {
        Some(self.outlines.is_test_file(file, self.member_holding(file)?))
    }

    /// The files that a run depends on: `files`, and the Rust of the members that hold one of them, that
    /// are named in `packages`, or that those depend on. Each comes with its path from the root.
    pub fn sources(
        &self,
        files: &BTreeSet<&Path>,
        packages: &BTreeSet<&str>,
    ) -> BTreeSet<(String, PathBuf)> {
        let named = self.members().filter(|member| packages.contains(&*member.name));
        let holding = files.iter().filter_map(|file| self.member_holding(file));
        let (mut queue, mut folders) = (Vec::from_iter(named.chain(holding)), BTreeSet::new());
        while let Some(member) = queue.pop() {
            if folders.insert(&member.folder) {
                queue.extend(
                    self.members().filter(|it| member.path_dependencies.contains(&it.folder)),
                );
            }
        }
        let all = folders
            .into_iter()
            .flat_map(|it| rust_files_of(it))
            .chain(files.iter().map(PathBuf::from));
        all.filter_map(|file| {
            let inside = file.strip_prefix(&self.root).map(|it| it.to_str().map(str::to_owned));
            Some((inside.unwrap_or_else(|_| Some(self.shown(&file)))?, file))
        })
        .collect()
    }
}

/// The folder that a recorded one is here, given the files that were below it.
fn locate(recorded: &Path, files: Vec<&Path>) -> Option<PathBuf> {
    let has_rust = files.iter().any(|file| file.extension() == Some("rs".as_ref()));
    let holds_any = || files.iter().any(|file| recorded.join(file).is_file());
    if recorded.is_absolute() && recorded.is_dir() && (!has_rust || holds_any()) {
        return Some(normal(recorded));
    }
    let found = Checkout::holding(files.iter().filter_map(|file| file.to_str()));
    found.map(|it| it.root().to_owned()).or_else(|| files.is_empty().then(|| normal(recorded)))
}

/// The path from its last folder that is named as Cargo names a package's copy: `serde-1.0.9`.
fn in_versioned_folder(path: &Path) -> Option<String> {
    let tails = path.ancestors().filter_map(|folder| path.strip_prefix(folder).ok()?.to_str());
    tails
        .into_iter()
        .find(|tail| dependency(tail).is_some_and(|it| it != EXTERNAL))
        .map(str::to_owned)
}

/// For a file that a build script wrote: the script's package, and the path from `OUT_DIR`.
///
/// Cargo's folder is `NAME-HASH/out` or `NAME/HASH/out`.
fn generated(path: &Path) -> Option<(&str, &Path)> {
    path.ancestors().filter(|folder| folder.ends_with("out")).find_map(|out| {
        let (rest, hash) = out.parent()?.to_str()?.rsplit_once(['-', '/'])?;
        let is_hash = hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then_some((rest.rsplit('/').next()?, path.strip_prefix(out).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_file_names_its_package_in_both_of_cargos_layouts() {
        for folder in ["my-engine-0123456789abcdef", "my-engine/0123456789abcdef"] {
            let path = PathBuf::from(format!("target/debug/build/{folder}/out/a/b.rs"));
            assert_eq!(generated(&path), Some(("my-engine", "a/b.rs".as_ref())));
        }
        assert_eq!(generated("src/out/b.rs".as_ref()), None);
    }

    #[test]
    fn a_missing_file_is_a_dependencys_if_its_folder_has_a_version() {
        assert_eq!(
            in_versioned_folder("deps/itoa-1.0.9/src/lib.rs".as_ref()).as_deref(),
            Some("itoa-1.0.9/src/lib.rs")
        );
        assert_eq!(in_versioned_folder("external/src/lib.rs".as_ref()), None);
    }
}
