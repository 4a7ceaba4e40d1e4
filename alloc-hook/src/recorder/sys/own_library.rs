//! The file of the library that holds the recorder. Its host may delete it once it is loaded, as
//! Java does with a library from a jar.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The descriptor and its inode. Set while the library loads, and read without a lock.
static HELD: OnceLock<(i32, u64)> = OnceLock::new();

/// Does not allocate, unless the path is long.
pub fn hold(path: &Path) -> Option<()> {
    let file = File::open(path).ok()?;
    HELD.set((file.as_raw_fd(), file.metadata().ok()?.ino())).ok()?;
    _ = file.into_raw_fd();
    Some(())
}

/// `None` if nothing is held, or the program has closed the descriptor.
pub fn path() -> Option<PathBuf> {
    let (descriptor, inode) = *HELD.get()?;
    let path = PathBuf::from(format!("/proc/self/fd/{descriptor}"));
    (fs::metadata(&path).ok()?.ino() == inode).then_some(path)
}

pub fn release() {
    if let Some(&(descriptor, inode)) = HELD.get() {
        // SAFETY: all zeroes is a valid `stat`. The descriptor is closed only while it is still ours.
        unsafe {
            let mut about = std::mem::zeroed::<libc::stat>();
            if libc::fstat(descriptor, &mut about) == 0 && about.st_ino == inode {
                libc::close(descriptor);
            }
        }
    }
}
