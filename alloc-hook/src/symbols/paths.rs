//! Short spellings of the paths in debug info. Whose code a file is, the command decides.

use std::path::{Component, Path, PathBuf};

use crate::format::frame::{EXTERNAL, dependency, in_project};
use crate::format::programs::is_installed;

/// Where a file is, as far as the debug info tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// Rust's standard library.
    Toolchain,
    /// This library.
    Ours,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub shown: String,
    pub home: Home,
}

#[derive(Clone, Default)]
pub struct Paths {
    /// Files below this are shown from here.
    pub root: Option<PathBuf>,
    /// Where the toolchain was built.
    pub toolchain: Option<PathBuf>,
    pub toolchain_version: Option<String>,
    /// This library's `src` folder.
    pub ours: Option<PathBuf>,
    /// Whether the module was built elsewhere, so that a path which is not here means nothing.
    pub is_foreign: bool,
}

impl Paths {
    pub fn place(&self, file: &str) -> Place {
        if let Some(inside) = self.in_toolchain(file) {
            let version = self.toolchain_version.as_deref().unwrap_or("1.0.0");
            return Place { shown: format!("std-{version}/{inside}"), home: Home::Toolchain };
        }
        let is_ours = self.ours.as_ref().is_some_and(|ours| Path::new(file).starts_with(ours));
        let home = if is_ours { Home::Ours } else { Home::Other };
        Place { shown: self.shorten(&normal(file.as_ref())), home }
    }

    fn in_toolchain<'a>(&self, file: &'a str) -> Option<&'a str> {
        let built_in = || Path::new(file).strip_prefix(self.toolchain.as_ref()?).ok()?.to_str();
        // rustc itself gives these: for its own source, for the copy that rustup installs, and for
        // the crates that std is built from.
        let inside = built_in()
            .or_else(|| Some(file.strip_prefix("/rustc/")?.split_once('/')?.1))
            .or_else(|| Some(file.split_once("/lib/rustlib/src/rust/")?.1))
            .or_else(|| file.strip_prefix("/rust/deps/"))?;
        Some(inside.strip_prefix("library/").unwrap_or(inside))
    }

    fn shorten(&self, path: &Path) -> String {
        let root = self.root.as_deref().map(normal);
        let root = root.filter(|root| is_installed(root) || !is_installed(path));
        let path = root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path);
        let text = path.to_string_lossy();
        match in_registry(&text) {
            Some(inside) => inside.to_owned(),
            None if is_installed(path)
                || self.is_foreign && !(path.is_absolute() && path.exists()) =>
            {
                external(path)
            }
            None => in_project(&text),
        }
    }
}

pub fn external(file: &Path) -> String {
    format!("{EXTERNAL}/{}", file.file_name().unwrap_or_default().display())
}

/// Cargo unpacks a package from a registry in `registry/src/INDEX/NAME-VERSION`.
fn in_registry(path: &str) -> Option<&str> {
    let (_index, inside) = path.rsplit_once("/registry/src/")?.1.split_once('/')?;
    dependency(inside).filter(|package| *package != EXTERNAL).map(|_| inside)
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

#[cfg(test)]
mod tests {
    use super::*;

    fn built_in(root: &str) -> Paths {
        Paths {
            root: Some(root.into()),
            toolchain_version: Some("1.63.0".into()),
            ..Paths::default()
        }
    }

    #[test]
    fn a_file_is_shown_from_the_root_or_its_package_or_else_whole() {
        let paths = built_in("/code/engine");
        for (file, shown) in [
            ("/code/engine/src/../src/lib.rs", "src/lib.rs"),
            ("/code/engine/parser-2.0.0/lib.rs", "./parser-2.0.0/lib.rs"),
            ("/home/a/.cargo/registry/src/index-1/itoa-1.0.9/src/lib.rs", "itoa-1.0.9/src/lib.rs"),
            (
                "/code/engine/.cargo/registry/src/index-1/itoa-1.0.9/src/lib.rs",
                "itoa-1.0.9/src/lib.rs",
            ),
            ("/code/sibling/src/lib.rs", "/code/sibling/src/lib.rs"),
            ("/usr/include/c++/12/vector", "external/vector"),
        ] {
            assert_eq!(paths.place(file), Place { shown: shown.into(), home: Home::Other });
        }
    }

    #[test]
    fn a_root_that_looks_like_a_registry_or_holds_the_system_keeps_only_its_own_files() {
        let root = "/ci/registry/src/index/engine-1.0.0";
        assert_eq!(built_in(root).place(&format!("{root}/src/lib.rs")).shown, "src/lib.rs");
        assert_eq!(built_in("/").place("/usr/include/stdio.h").shown, "external/stdio.h");
    }

    #[test]
    fn std_is_known_in_every_toolchain() {
        let paths = Paths { toolchain: Some("/usr/src/rustc-1.63.0".into()), ..built_in("/code") };
        for folder in
            ["/usr/src/rustc-1.63.0", "/rustc/4b91a6ea7", "/home/a/.rustup/x/lib/rustlib/src/rust"]
        {
            let place = paths.place(&format!("{folder}/library/alloc/src/vec/mod.rs"));
            assert_eq!(place.shown, "std-1.63.0/alloc/src/vec/mod.rs");
            assert_eq!(place.home, Home::Toolchain);
        }
        assert_eq!(paths.place("/code/library/alloc/src/lib.rs").home, Home::Other);
    }

    #[test]
    fn a_library_from_elsewhere_has_no_file_in_the_project() {
        let paths = Paths { is_foreign: true, ..Paths::default() };
        assert_eq!(paths.place("./src/util.c").shown, "external/util.c");
        assert_eq!(paths.place("/io/no-such-folder/src/lib.rs").shown, "external/lib.rs");
    }
}
