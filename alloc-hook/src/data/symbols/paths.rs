//! Source paths that are the same on every machine: from the workspace, or `crate-version/…`.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::data::frame::{EXTERNAL, dependency};

#[derive(Clone)]
pub struct Place {
    pub shown: String,
    /// Whether the file is part of this library.
    pub is_ours: bool,
}

#[derive(Default)]
pub struct Paths {
    /// Where Cargo ran the compiler for the workspace's own crates.
    pub workspace: Option<PathBuf>,
    pub toolchain_version: Option<String>,
}

impl Paths {
    /// May read manifests, so keep the answer.
    pub fn place(&self, file: &str) -> Place {
        if let Some(inside) = in_toolchain(file) {
            let version = self.toolchain_version.as_deref().unwrap_or("1.0.0");
            return Place { shown: format!("std-{version}/{inside}"), is_ours: false };
        }
        let from_registry =
            file.split_once("/registry/src/").and_then(|(_, rest)| Some(rest.split_once('/')?.1));
        if let Some(shown) = from_registry.filter(|rest| dependency(rest).is_some()) {
            let is_ours = dependency(shown) == Some(env!("CARGO_PKG_NAME"));
            return Place { shown: shown.to_owned(), is_ours };
        }
        let workspace = self.workspace.as_deref().map(normal).unwrap_or_default();
        let path = if Path::new(file).is_absolute() || workspace.is_absolute() {
            workspace.join(file)
        } else {
            file.into()
        };
        let path = normal(&path);
        let package = path
            .ancestors()
            .skip(1)
            .find_map(|folder| Some((folder, manifest_value(folder, "name")?)));
        let is_ours = package.as_ref().is_some_and(|(folder, name)| {
            name == env!("CARGO_PKG_NAME") && path.starts_with(folder.join("src"))
        });
        let is_copy = package
            .as_ref()
            .is_some_and(|(folder, _)| folder.join(".cargo-checksum.json").exists())
            || file.contains("/git/checkouts/");
        let is_generated = file.contains("/build/") && file.contains("/out/");
        let shown = match (path.strip_prefix(&workspace), package) {
            (Ok(inside), _) if inside.is_relative() && !is_copy && !is_generated => {
                inside.to_owned()
            }
            (_, Some((folder, name))) if !is_generated => {
                let version =
                    folder.ancestors().find_map(|folder| manifest_value(folder, "version"));
                Path::new(&format!("{name}-{}", version.as_deref().unwrap_or("0.0.0")))
                    .join(path.strip_prefix(folder).unwrap_or(&path))
            }
            _ => Path::new(EXTERNAL).join(path.file_name().unwrap_or_default()),
        };
        Place { shown: shown.to_string_lossy().into_owned(), is_ours }
    }
}

fn in_toolchain(file: &str) -> Option<&str> {
    if let Some(rest) = file.strip_prefix("/rustc/") {
        return Some(rest.split_once("/library/").map_or(rest, |(_, inside)| inside));
    }
    let installed = file.split_once("/lib/rustlib/src/rust/library/").map(|(_, inside)| inside);
    installed.or_else(|| file.strip_prefix("/rust/deps/"))
}

/// Without `.` and `..`, and without asking the file system.
fn normal(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}

/// A string of a manifest's `[package]` or `[workspace.package]`. A TOML parser for these two
/// values would be the largest dependency of users' test builds.
fn manifest_value(folder: &Path, key: &str) -> Option<String> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml")).ok()?;
    let mut in_package = false;
    manifest.lines().map(str::trim).find_map(|line| {
        if line.starts_with('[') {
            in_package = line.starts_with("[package]") || line.starts_with("[workspace.package]");
        }
        let value =
            line.strip_prefix(key).filter(|_| in_package)?.trim_start().strip_prefix('=')?;
        Some(value.trim_start().strip_prefix(['"', '\''])?.split(['"', '\'']).next()?.to_owned())
    })
}
