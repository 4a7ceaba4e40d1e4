//! The Cargo workspace that a binary was built in, and its members.
//!
//! This follows Cargo's rules for manifests and does not run `cargo metadata`, because a recorded
//! program resolves its own symbols as it exits, and must start no process then.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::manifest::{Manifests, normal};

pub struct Workspace {
    /// Where the debug info says that the compiler ran, which a remap may have made up.
    pub recorded: PathBuf,
    /// Where that is on this machine, if the source is here.
    pub root: Option<PathBuf>,
    /// Each member's name, by its folder. Empty if Cargo did not build it.
    pub members: BTreeMap<PathBuf, String>,
}

impl Workspace {
    /// The root that the package in a folder names. Cargo compiles a member that lies outside the
    /// root in the member's own folder, as it does a dependency.
    pub fn named_by(package: &Path) -> Option<PathBuf> {
        Manifests::default().of(package).workspace
    }

    /// `crate_root` is the first file of one of its crates, from `recorded`.
    pub fn find(recorded: &Path, crate_root: Option<&Path>, binary: &Path) -> Self {
        let holds_crate = |folder: &Path| folder.join(crate_root.unwrap_or("".as_ref())).exists();
        let here = std::env::current_dir().unwrap_or_default();
        let mut around = binary.ancestors().chain(here.ancestors());
        let root = match recorded.is_absolute() && holds_crate(recorded) {
            true => Some(recorded),
            false => around.find(|it| {
                crate_root.is_some() && it.join("Cargo.toml").exists() && holds_crate(it)
            }),
        };
        let root = root.map(normal);
        let members = root.as_deref().map(members).unwrap_or_default();
        Self { recorded: normal(recorded), root, members }
    }
}

/// The listed packages, and those below the root that they depend on by path.
fn members(root: &Path) -> BTreeMap<PathBuf, String> {
    let manifests = Manifests::default();
    let top = manifests.of(root);
    let is_excluded = |folder: &Path| {
        let is_in = |list: &[String]| list.iter().any(|it| folder.starts_with(root.join(it)));
        is_in(&top.exclude) && !is_in(&top.members)
    };
    let escaped = glob::Pattern::escape(&root.to_string_lossy());
    let patterns = top.members.iter().map(|it| Path::new(&escaped).join(it));
    let listed = patterns.filter_map(|it| glob::glob(&it.to_string_lossy()).ok());
    let mut queue = Vec::from_iter(listed.flatten().flatten().map(|it| normal(&it)));
    queue.push(root.into());
    let mut members = BTreeMap::new();
    while let Some(folder) = queue.pop() {
        let manifest = manifests.of(&folder);
        let Some(name) = manifest.name.filter(|_| folder == root || !is_excluded(&folder)) else {
            continue;
        };
        if members.insert(folder, name).is_none() {
            let inherited = manifest.inherited.iter().filter_map(|name| top.shared_paths.get(name));
            let all = manifest.path_dependencies.iter().chain(inherited);
            queue.extend(all.filter(|it| it.starts_with(root)).cloned());
        }
    }
    members
}
