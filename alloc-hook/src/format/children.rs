//! What a recorded process and the one that started it know of each other, beside the environment.

use std::path::{Path, PathBuf};

const SIGNATURE: u64 = 0x7263_7631 << 32;

/// The soft `RLIMIT_LOCKS` by which a process tells all below it that it records them.
///
/// Linux has ignored that limit since 2.4.25, and a child inherits it whatever its environment.
pub fn mark_of(pid: u32) -> u64 {
    SIGNATURE | u64::from(pid)
}

/// The process that set a limit, if it is a mark.
pub fn marker(limit: u64) -> Option<u32> {
    u32::try_from(limit ^ SIGNATURE).ok()
}

/// The datagram socket on which `run` takes open binaries, so that it can read them after they have
/// been deleted. `folder` is an open descriptor of the CSV's folder: a socket's path must be short.
pub fn keeper_in(folder: i32) -> PathBuf {
    Path::new("/proc/self/fd").join(folder.to_string()).join("keeper")
}
