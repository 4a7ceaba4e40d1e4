//! What the `Cargo.toml` in a folder says of its package and its workspace.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use toml_span::Value;

#[derive(Clone, Default)]
pub struct Manifest {
    pub name: Option<String>,
    /// The package's own, or the one that a workspace's members inherit.
    pub version: Option<String>,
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
    let root = toml_span::parse(&text).ok()?;
    let value = |key: &str| {
        let at = |table| Some(root.pointer(&format!("{table}/{key}"))?.as_str()?.to_owned());
        at("/package").or_else(|| at("/workspace/package"))
    };
    let path = |table: &Value<'_>| Some(normal(&folder.join(table.pointer("/path")?.as_str()?)));
    let roots = |kinds: &[&str]| {
        let tables = kinds.iter().filter_map(|kind| root.pointer(kind));
        let targets =
            tables.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |list| list));
        targets.filter_map(path).collect()
    };
    let list = |key| {
        let items = root.pointer(key).and_then(Value::as_array).into_iter().flatten();
        items.filter_map(|item| Some(item.as_str()?.to_owned())).collect()
    };
    let platforms = entries(&root, "/target").map(|(_, table)| table).chain([&root]);
    let kinds = ["/dependencies", "/dev-dependencies", "/build-dependencies"];
    let dependencies = Vec::from_iter(
        platforms.flat_map(|table| kinds.into_iter().flat_map(|kind| entries(table, kind))),
    );
    let inherited = dependencies.iter().filter(|(_, it)| it.pointer("/workspace").is_some());
    Some(Manifest {
        name: value("name"),
        version: value("version"),
        product_roots: roots(&["/lib", "/bin", "/example"]),
        test_roots: roots(&["/test", "/bench"]),
        path_dependencies: dependencies.iter().filter_map(|(_, it)| path(it)).collect(),
        inherited: inherited.map(|(name, _)| (*name).to_owned()).collect(),
        shared_paths: entries(&root, "/workspace/dependencies")
            .filter_map(|(name, it)| Some((name.to_owned(), path(it)?)))
            .collect(),
        members: list("/workspace/members"),
        exclude: list("/workspace/exclude"),
    })
}

fn entries<'a>(
    table: &'a Value<'a>,
    key: &'a str,
) -> impl Iterator<Item = (&'a str, &'a Value<'a>)> {
    let entries = table.pointer(key).and_then(Value::as_table).into_iter().flatten();
    entries.map(|(key, value)| (&*key.name, value))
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
