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

/// The datagram socket on which the command takes open binaries, so that it can read them after they
/// have been deleted. `folder` is an open descriptor of the CSV's folder: a socket's path must be short.
pub fn binaries_socket(folder: i32) -> PathBuf {
    Path::new("/proc/self/fd").join(folder.to_string()).join("keeper")
}

/// The stream socket on which the command answers a [`Question`].
pub fn questions_socket(folder: i32) -> PathBuf {
    binaries_socket(folder).with_file_name("questions")
}

/// What a process cannot do for itself. It sends this byte and the file name of its journal, and
/// reads the answer to its end.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Question {
    /// Which keys are test code's? The answer has one byte for each key, which is 1 if it is.
    TestKeys = b't',
    /// Will you turn the journal into rows now, before the program is deleted? The answer is empty.
    Resolve = b'r',
}
