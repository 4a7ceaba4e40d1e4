//! Asking Cargo about workspaces and packages. It is never allowed the network or a lock file.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Metadata, TargetKind};

pub const MANIFEST: &str = "Cargo.toml";

/// Cargo never runs in the manifest's folder, which may choose a toolchain, and which a CSV names. It
/// runs in ours. That may ask for a toolchain that is not installed, and then the default one answers.
fn cargo(arguments: &[&str], folder: &Path) -> Result<Vec<u8>> {
    let run_in = |here: &str| {
        let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        command.args(arguments).arg("--frozen").arg("--manifest-path").arg(folder.join(MANIFEST));
        let output = command.env("RUSTUP_AUTO_INSTALL", "0").current_dir(here).output();
        let output = output.context("cannot start cargo")?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cargo {}: {}", arguments[0], said.trim());
        Ok(output.stdout)
    };
    run_in(".").or_else(|first| run_in("/").or(Err(first)))
}

fn metadata(flags: &[&str], folder: &Path) -> Result<Metadata> {
    let output = cargo(&[&["metadata", "--format-version=1"], flags].concat(), folder)?;
    Ok(serde_json::from_slice(&output)?)
}

/// An answer of [`ask_ahead`], which is used once.
static AHEAD: Mutex<Option<(PathBuf, JoinHandle<Result<Metadata>>)>> = Mutex::new(None);

/// Starts what [`Workspace::of`] will need for this folder, so that other work need not wait for Cargo.
pub fn ask_ahead(folder: &Path) {
    if let (true, Ok(mut ahead)) = (folder.join(MANIFEST).is_file(), AHEAD.lock()) {
        let owned = folder.to_owned();
        *ahead = Some((folder.into(), thread::spawn(move || metadata(&["--no-deps"], &owned))));
    }
}

/// The nearest folder with a manifest, from this one up.
pub fn nearest(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(MANIFEST).is_file())
}

/// The root of the workspace around a folder.
pub fn workspace_root(folder: &Path) -> Option<PathBuf> {
    let package = nearest(folder)?;
    let found = cargo(&["locate-project", "--workspace", "--message-format=plain"], package).ok();
    let manifest = found.and_then(|path| String::from_utf8(path).ok());
    Some(
        manifest
            .as_deref()
            .and_then(|it| Path::new(it.trim_end()).parent())
            .unwrap_or(package)
            .into(),
    )
}

/// A crate's first file.
pub struct Target {
    pub crate_name: String,
    pub file: PathBuf,
    /// Whether it is an integration test or a benchmark.
    pub is_test: bool,
}

pub struct Package {
    pub name: String,
    pub version: String,
    pub folder: PathBuf,
    pub targets: Vec<Target>,
    /// The folders of the packages that it depends on by path.
    pub path_dependencies: Vec<PathBuf>,
}

impl From<cargo_metadata::Package> for Package {
    fn from(package: cargo_metadata::Package) -> Self {
        let target = |target: cargo_metadata::Target| Target {
            crate_name: target.name.replace('-', "_"),
            is_test: target
                .kind
                .iter()
                .any(|it| matches!(it, TargetKind::Test | TargetKind::Bench)),
            file: target.src_path.into(),
        };
        Self {
            name: package.name.to_string(),
            version: package.version.to_string(),
            folder: package.manifest_path.with_file_name("").components().collect(),
            targets: package.targets.into_iter().map(target).collect(),
            path_dependencies: package
                .dependencies
                .into_iter()
                .filter_map(|it| Some(it.path?.into()))
                .collect(),
        }
    }
}

pub struct Workspace {
    pub root: PathBuf,
    pub members: Vec<Package>,
    /// Its members and all that they depend on.
    resolved: OnceCell<Vec<Package>>,
}

impl Workspace {
    /// The one that the manifest in a folder belongs to.
    pub fn of(folder: &Path) -> Result<Self> {
        let ahead =
            AHEAD.lock().ok().and_then(|mut it| it.take_if(|it| it.0 == folder)?.1.join().ok());
        let Metadata { workspace_root, packages, .. } =
            ahead.unwrap_or_else(|| metadata(&["--no-deps"], folder))?;
        let members = packages.into_iter().map(Package::from).collect();
        Ok(Self { root: workspace_root.into(), members, resolved: OnceCell::new() })
    }

    /// `name-version` of a package that is no member.
    pub fn dependency_in(&self, folder: &Path) -> Option<String> {
        let named = |packages: &[Package]| {
            let package = packages.iter().find(|package| package.folder == folder)?;
            Some(format!("{}-{}", package.name, package.version))
        };
        // Cargo refuses to look at a vendored or patched package alone, as it lies in a workspace.
        let resolve = || {
            let all =
                metadata(&["--all-features"], &self.root).or_else(|_| metadata(&[], &self.root));
            all.map(|it| it.packages.into_iter().map(Package::from).collect()).unwrap_or_default()
        };
        Self::of(folder)
            .ok()
            .and_then(|it| named(&it.members))
            .or_else(|| named(self.resolved.get_or_init(resolve)))
    }
}
