//! Listing a project's files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::cargo::MANIFEST;

/// The files below a folder, but for those in hidden folders and in those that `is_left_out` picks.
fn below(folder: &Path, is_left_out: impl Fn(&Path) -> bool) -> impl Iterator<Item = PathBuf> {
    let is_wanted = move |it: &DirEntry| {
        let is_hidden = it.file_name().as_encoded_bytes().starts_with(b".");
        !(is_hidden || it.file_type().is_dir() && is_left_out(it.path()))
    };
    let walk =
        WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_wanted);
    walk.flatten().filter(|it| !it.file_type().is_dir()).map(DirEntry::into_path)
}

/// Cargo marks its output folders so.
fn is_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists()
}

pub fn rust_files_of(package: &Path) -> impl Iterator<Item = PathBuf> {
    let files = below(package, |folder| is_cache(folder) || folder.join(MANIFEST).is_file());
    files.filter(|file| file.extension() == Some("rs".as_ref()))
}

/// The paths from a root of all its files, by their names.
pub struct FilesByName(BTreeMap<String, Vec<PathBuf>>);

impl FilesByName {
    pub fn below(root: &Path) -> Self {
        let inside = |file: PathBuf| file.strip_prefix(root).ok().map(Path::to_owned);
        Self::from_iter(below(root, is_cache).filter_map(inside))
    }

    pub fn named(&self, name: &str) -> &[PathBuf] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// The one file that ends most like a path whose start a compiler has replaced.
    pub fn most_like(&self, path: &Path) -> Option<&Path> {
        let likeness = |file: &PathBuf| {
            let shared =
                file.iter().rev().zip(path.iter().rev()).take_while(|(a, b)| a == b).count();
            (shared, shared == file.iter().count())
        };
        let named = self.named(path.file_name()?.to_str()?);
        let best = named.iter().map(likeness).max()?;
        let mut alike = named.iter().filter(|file| likeness(file) == best);
        alike.next().filter(|_| alike.next().is_none()).map(PathBuf::as_path)
    }
}

impl FromIterator<PathBuf> for FilesByName {
    fn from_iter<I: IntoIterator<Item = PathBuf>>(files: I) -> Self {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for file in files {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            by_name.entry(name).or_default().push(file);
        }
        Self(by_name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remapped_path_finds_its_file_only_if_no_other_is_as_like_it() {
        let files = ["src/db/util.c", "src/net/util.c", "src/main.c", "old/src/main.c"];
        let files = FilesByName::from_iter(files.map(PathBuf::from));
        let find = |path: &str| files.most_like(path.as_ref()).and_then(Path::to_str);
        assert_eq!(find("/build/db/util.c"), Some("src/db/util.c"));
        assert_eq!(find("build/src/main.c"), Some("src/main.c"));
        assert_eq!(find("/x/util.c"), None);
        assert_eq!(find("/x/other.c"), None);
    }
}
