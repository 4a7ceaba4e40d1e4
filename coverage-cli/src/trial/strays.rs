//! Ending the processes that a run of the command has left behind.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A daemon has a session of its own, and nextest gives each test a group. But whatever the command
/// started has inherited the name of a temporary file or folder, which nothing else knows.
pub fn kill_all(mark: &Path) {
    let mark = mark.as_os_str().as_encoded_bytes();
    let is_ours = |pid: &i32| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|text| memchr::memmem::find(&text, mark).is_some())
    };
    // One may start another meanwhile.
    for _ in 0..100 {
        let entries = fs::read_dir("/proc").into_iter().flatten();
        let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let end = |&pid: &i32| kill(Pid::from_raw(pid), Signal::SIGKILL).is_ok();
        if pids.filter(is_ours).filter(end).count() == 0 {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
}
