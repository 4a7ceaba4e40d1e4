//! The recorder's environment variables, as the user meant them.
//!
//! A test may start a child with a cleared environment, or behind a shell that changes `PWD`.

use std::ffi::{CStr, OsStr};
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::format::variables::{DEFER, OUT};
use crate::preloaded::IS_LIBRARY;
use crate::recorder::sys::ancestors::{self, Environment};
use crate::recorder::sys::process;

/// Set once, by the first thread that looks for a variable.
static INHERITED: OnceLock<Option<Environment>> = OnceLock::new();

/// The environment of the nearest process above that has the variables which this one lost.
fn inherited() -> Option<&'static Environment> {
    let find = || {
        // Whoever took `OUT` alone away, or emptied it, does not want this process recorded.
        (!IS_LIBRARY && !process::has_env(OUT) && !process::has_env(DEFER)).then_some(())?;
        let (marker, errno) = (ancestors::marker()?, process::errno());
        let mut all = ancestors::all().chain([marker]).filter_map(Environment::of);
        let found = all.find(|it| it.get(OUT).or(it.get(DEFER)).is_some());
        process::set_errno(errno);
        found
    };
    INHERITED.get_or_init(find).as_ref()
}

/// Lends out a variable, unless it is empty. Does not allocate.
pub fn with<T>(name: &CStr, read: impl Fn(&OsStr) -> T) -> Option<T> {
    let inherited = || inherited()?.get(name).filter(|value| !value.is_empty());
    process::with_env(name, &read).or_else(|| inherited().map(&read))
}

pub fn text(name: &CStr) -> Option<String> {
    with(name, |value| value.to_string_lossy().into_owned())
}

/// The CSV, as an absolute path. From now on, this process's children find it too.
pub fn claim_output() -> PathBuf {
    let out = with(OUT, |value| PathBuf::from(value)).unwrap_or_default();
    let with_same = |pid| Environment::of(pid).filter(|it| it.get(OUT) == Some(out.as_os_str()));
    let marker = ancestors::marker().and_then(with_same);
    if marker.is_none() && inherited().is_none() {
        ancestors::mark();
    }
    if out.is_absolute() {
        return out;
    }
    // Cargo starts each package's tests in that package's folder, and leaves PWD as it was.
    let cargo =
        ancestors::all().filter(|&pid| ancestors::is_cargo(pid)).filter_map(with_same).last();
    let typed_in = match cargo.as_ref().or(marker.as_ref()).or(inherited()) {
        Some(first) => first.get(c"PWD").map(PathBuf::from),
        None => with(c"PWD", |value| PathBuf::from(value)),
    };
    let typed_in = typed_in.filter(|folder| folder.is_absolute());
    typed_in.or_else(|| std::env::current_dir().ok()).unwrap_or_default().join(out)
}
