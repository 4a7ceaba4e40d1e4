//! Handing binaries to `retry-coverage run`, which reads their symbols after the command has ended.
//! By then nextest has deleted what it took from an archive, and Java what it took from a jar.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use crate::format::children;
use crate::recorder::runtime::settings;
use crate::recorder::sys::file;
use crate::symbols::programs::is_installed;

/// `readable` holds the module that was loaded from `path`. If this fails and the file does go, the
/// report says so.
pub fn hand_over(path: &Path, readable: &Path) -> Option<()> {
    let settings = settings::get();
    (settings.defer && !is_installed(path) && readable.is_file()).then_some(())?;
    let (binary, folder) = (File::open(readable).ok()?, File::open(settings.out.parent()?).ok()?);
    file::send(&binary, &children::keeper_in(folder.as_raw_fd())).ok()
}
