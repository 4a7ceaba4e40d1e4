//! The recorder as a shared library, which this command carries inside it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use nix::sys::memfd::{MFdFlags, memfd_create};

/// From the build script. Empty for a system without glibc.
pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

pub const IS_CARRIED: bool = !BYTES.is_empty();

/// A file in memory. Unlike one on disk, it needs no folder that allows programs and has no space
/// in its name, and it is never left behind.
pub struct Library(File);

impl Library {
    /// `None` for a system without glibc.
    pub fn new() -> Option<io::Result<Self>> {
        let create = || {
            let mut file = File::from(memfd_create("retry-coverage", MFdFlags::MFD_CLOEXEC)?);
            file.write_all(BYTES).and(Ok(Self(file)))
        };
        IS_CARRIED.then(create)
    }

    /// Where other processes find it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }
}
