//! What the `Cargo.toml` in a folder says of its package and its workspace.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use toml_spanner::{Arena, Item};

#[derive(Clone, Default)]
pub struct Manifest {
    pub name: Option<String>,
    /// The package's own, or the one that a workspace's members inherit.
    pub version: Option<String>,
    /// The root of its workspace, which a member that lies outside that must name.
    pub workspace: Option<PathBuf>,
    /// The root files that it gives for its library, programs and examples.
    pub product_roots: Vec<PathBuf>,
    /// Those for its tests and benchmarks.
    pub test_roots: Vec<PathBuf>,
    pub path_dependencies: Vec<PathBuf>,
    /// The dependencies that it takes from its workspace.
    pub inherited: Vec<String>,
    /// The folders of those that it offers, as a workspace.
    pub shared_paths: BTreeMap<String, PathBuf>,
    pub members: Vec<String>,
    pub exclude: Vec<String>,
}

/// Reads each folder's manifest once.
#[derive(Default)]
pub struct Manifests(RefCell<HashMap<PathBuf, Manifest>>);

impl Manifests {
    /// Empty if the folder has none.
    pub fn of(&self, folder: &Path) -> Manifest {
        let mut known = self.0.borrow_mut();
        known.entry(folder.to_owned()).or_insert_with(|| read(folder).unwrap_or_default()).clone()
    }
}

fn read(folder: &Path) -> Option<Manifest> {
    let text = fs::read_to_string(folder.join("Cargo.toml")).ok()?;
    let arena = Arena::new();
    let root = toml_spanner::parse(&text, &arena).ok()?.into_item();
    let (package, workspace) = (&root["package"], &root["workspace"]);
    let value =
        |key: &str| Some(package[key].as_str().or(workspace["package"][key].as_str())?.to_owned());
    let resolve = |path: Option<&str>| Some(normal(&folder.join(path?)));
    let path = |table: &Item<'_>| resolve(table["path"].as_str());
    let roots = |kinds: &[&str]| {
        let tables = kinds.iter().filter_map(|&kind| root[kind].item());
        let targets = tables
            .flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |list| list.as_slice()));
        targets.filter_map(path).collect()
    };
    let list = |key: &str| {
        let items = workspace[key].as_array().into_iter().flatten();
        items.filter_map(|item| Some(item.as_str()?.to_owned())).collect()
    };
    let platforms = entries(root["target"].item()).map(|(_, table)| table).chain([&root]);
    let kinds = ["dependencies", "dev-dependencies", "build-dependencies"];
    let dependencies = Vec::from_iter(
        platforms.flat_map(|table| kinds.into_iter().flat_map(|kind| entries(table[kind].item()))),
    );
    let inherited = dependencies.iter().filter(|(_, it)| it.has_key("workspace"));
    Some(Manifest {
        name: value("name"),
        version: value("version"),
        workspace: resolve(package["workspace"].as_str()),
        product_roots: roots(&["lib", "bin", "example"]),
        test_roots: roots(&["test", "bench"]),
        path_dependencies: dependencies.iter().filter_map(|(_, it)| path(it)).collect(),
        inherited: inherited.map(|(name, _)| (*name).to_owned()).collect(),
        shared_paths: entries(workspace["dependencies"].item())
            .filter_map(|(name, it)| Some((name.to_owned(), path(it)?)))
            .collect(),
        members: list("members"),
        exclude: list("exclude"),
    })
}

fn entries<'a, 'b>(table: Option<&'a Item<'b>>) -> impl Iterator<Item = (&'b str, &'a Item<'b>)> {
    let entries = table.and_then(Item::as_table).into_iter().flatten();
    entries.map(|(key, value)| (key.as_str(), value))
}

/// Without `.` and `..`, and without asking the file system.
pub fn normal(path: &Path) -> PathBuf {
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
