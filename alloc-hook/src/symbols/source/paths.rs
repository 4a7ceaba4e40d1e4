//! Source paths that are the same on every machine: from the workspace, or `crate-version/…`.

use std::path::{Path, PathBuf};

use super::manifest::{Manifests, normal};
use super::workspace::Workspace;
use crate::format::frame::{EXTERNAL, dependency};
use crate::symbols::programs;

/// Stands for the folder in which a member's build script writes, below that of the member.
const GENERATED: &str = "OUT_DIR";
const OUR_NAME: &str = env!("CARGO_PKG_NAME");

#[derive(Clone)]
pub struct Place {
    pub shown: String,
    /// Whether the file is part of this library.
    pub is_ours: bool,
    /// For a file of the workspace.
    pub source: Option<Source>,
}

/// Where a file is on this machine.
#[derive(Clone)]
pub struct Source {
    pub file: PathBuf,
    /// The folder of its package.
    pub package: PathBuf,
}

impl Place {
    fn outside(shown: &Path) -> Self {
        let shown = shown.to_string_lossy().into_owned();
        let is_ours =
            dependency(&shown) == Some(OUR_NAME) && shown.split('/').nth(1) == Some("src");
        Self { shown, is_ours, source: None }
    }

    fn external(path: &Path) -> Self {
        Self::outside(&Path::new(EXTERNAL).join(path.file_name().unwrap_or_default()))
    }

    fn own(inside: &Path, source: Option<Source>) -> Self {
        let shown = inside.to_string_lossy();
        // The project may have a folder such as `external` or `parser-2.0.0`.
        let start = if dependency(&shown).is_some() { "./" } else { "" };
        Self { shown: format!("{start}{shown}"), is_ours: false, source }
    }
}

#[derive(Default)]
pub struct Paths {
    workspace: Option<Workspace>,
    /// The project's folder, under `--preload`.
    project: Option<PathBuf>,
    toolchain_version: Option<String>,
    manifests: Manifests,
}

impl Paths {
    pub fn new(
        workspace: Option<Workspace>,
        project: Option<PathBuf>,
        toolchain_version: Option<String>,
    ) -> Self {
        Self { workspace, project, toolchain_version, manifests: Manifests::default() }
    }

    /// The folder on this machine that own paths start from.
    pub fn root(&self) -> Option<&Path> {
        self.workspace.as_ref().map_or(&self.project, |workspace| &workspace.root).as_deref()
    }

    /// May ask the file system, so keep the answer.
    pub fn place(&self, file: &str) -> Place {
        if let Some(inside) = in_toolchain(file) {
            let version = self.toolchain_version.as_deref().unwrap_or("1.0.0");
            return Place::outside(format!("std-{version}/{inside}").as_ref());
        }
        let Some(workspace) = &self.workspace else {
            return match &self.project {
                Some(root)
                    if !file.contains("/registry/src/")
                        || in_versioned_folder(file.as_ref()).is_none() =>
                {
                    in_tree(root, &normal(&root.join(file)))
                }
                _ => self.without_source(Path::new(""), &normal(file.as_ref())),
            };
        };
        let Workspace { recorded, root, .. } = workspace;
        // A path from `file!()` starts in the workspace, and one from debug info is whole.
        let is_whole = recorded.is_relative() && normal(file.as_ref()).starts_with(recorded);
        let path = normal(&if is_whole { file.into() } else { recorded.join(file) });
        let Some(root) = root else { return self.without_source(recorded, &path) };
        let path = path.strip_prefix(recorded).map_or(path.clone(), |inside| root.join(inside));
        self.in_workspace(workspace, root, &path).unwrap_or_else(|| self.in_dependency(root, &path))
    }

    fn package_of<'a>(&self, path: &'a Path) -> Option<(&'a Path, String)> {
        path.ancestors().skip(1).find_map(|folder| Some((folder, self.manifests.of(folder).name?)))
    }

    fn in_workspace(&self, workspace: &Workspace, root: &Path, path: &Path) -> Option<Place> {
        let members = &workspace.members;
        if let Some((package, inside)) = generated(path.strip_prefix(root).unwrap_or(path)) {
            let (folder, _) = members.iter().find(|(_, name)| *name == package)?;
            return Some(Place::own(&from(root, folder).join(GENERATED).join(inside), None));
        }
        (path.starts_with(root) || members.keys().any(|it| path.starts_with(it))).then_some(())?;
        path.exists().then_some(())?;
        let package = self.package_of(path);
        let is_own = |(folder, _): &(&Path, String)| {
            members.contains_key(*folder) || root.starts_with(folder)
        };
        package.as_ref().is_none_or(is_own).then_some(())?;
        let is_ours = (package.as_ref())
            .is_some_and(|(folder, name)| name == OUR_NAME && path.starts_with(folder.join("src")));
        let source =
            package.map(|(folder, _)| Source { file: path.into(), package: folder.into() });
        Some(Place { is_ours, ..Place::own(&from(root, path), source) })
    }

    fn in_dependency(&self, root: &Path, path: &Path) -> Place {
        let apart = path.strip_prefix(root).unwrap_or(path);
        if let Some(shown) = in_versioned_folder(apart).filter(|_| is_unpacked(path)) {
            return Place::outside(shown);
        }
        let package = self.package_of(path).filter(|(folder, _)| !root.starts_with(folder));
        match package.filter(|_| generated(apart).is_none()) {
            Some((folder, name)) => {
                let version = folder.ancestors().find_map(|it| self.manifests.of(it).version);
                let shown = format!("{name}-{}", version.as_deref().unwrap_or("0.0.0"));
                Place::outside(&Path::new(&shown).join(path.strip_prefix(folder).unwrap_or(path)))
            }
            None => Place::external(path),
        }
    }

    /// Only the path is left to go by.
    fn without_source(&self, recorded: &Path, path: &Path) -> Place {
        let is_own = |inside: &&Path| {
            inside.is_relative()
                && in_versioned_folder(inside).is_none()
                && generated(inside).is_none()
        };
        match path.strip_prefix(recorded).ok().filter(is_own) {
            Some(inside) => Place::own(inside, None),
            None => self.in_dependency(recorded, path),
        }
    }
}

/// Whether a dependency's folder alone must or may give its name: its files are not where the debug
/// info says, or Cargo has unpacked it from a registry.
fn is_unpacked(path: &Path) -> bool {
    path.to_string_lossy().contains("/registry/src/") || !path.exists()
}

/// The path from its last folder that is named as Cargo names a package's copy: `serde-1.0.9`.
fn in_versioned_folder(path: &Path) -> Option<&Path> {
    let mut tails = path.ancestors().filter_map(|folder| path.strip_prefix(folder).ok());
    let is_package =
        |tail: &&Path| dependency(&tail.to_string_lossy()).is_some_and(|it| it != EXTERNAL);
    let registry =
        path.to_str()?.rsplit_once("/registry/src/").and_then(|(_, rest)| rest.split_once('/'));
    registry.map(|(_, rest)| Path::new(rest)).filter(is_package).or_else(|| tails.find(is_package))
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

/// A member may lie outside the root.
fn from(root: &Path, path: &Path) -> PathBuf {
    let way =
        root.ancestors().enumerate().find_map(|(up, it)| Some((up, path.strip_prefix(it).ok()?)));
    way.map_or(path.into(), |(up, rest)| Path::new(&"../".repeat(up)).join(rest))
}

/// A file of a module that Cargo did not build. It must exist, since an installed library may give
/// paths that are relative to wherever it was built.
fn in_tree(root: &Path, path: &Path) -> Place {
    let real = path.canonicalize().ok();
    let mut names = real.iter().flat_map(|real| [path, real]);
    // CMake puts the projects that it fetches in this folder of its build.
    let is_fetched =
        |it: &Path| it.ends_with("_deps") && it.with_file_name("CMakeCache.txt").exists();
    let own = names.find(|file| programs::holds(root, file) && !file.ancestors().any(is_fetched));
    let place = own.and_then(|file| {
        let source = Source { file: file.into(), package: root.into() };
        Some(Place::own(file.strip_prefix(root).ok()?, Some(source)))
    });
    place.unwrap_or_else(|| Place::external(path))
}

fn in_toolchain(file: &str) -> Option<&str> {
    if let Some(rest) = file.strip_prefix("/rustc/") {
        return Some(rest.split_once("/library/").map_or(rest, |(_, inside)| inside));
    }
    let installed = file.split_once("/lib/rustlib/src/rust/library/").map(|(_, inside)| inside);
    installed.or_else(|| file.strip_prefix("/rust/deps/"))
}
