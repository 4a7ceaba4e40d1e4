//! Ending the processes that a run of the command has left behind.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A daemon has a session of its own, and nextest gives each test a group. But whatever the command
/// started has inherited the name of a temporary file or folder, which nothing else knows.
///
/// `first` is the command's process, if that is known.
pub fn kill_all(mark: &Path, first: Option<i32>) {
    let mark = mark.as_os_str().as_encoded_bytes();
    let is_ours = |pid: &i32| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|text| memchr::memmem::find(&text, mark).is_some())
    };
    // One may start another meanwhile.
    for _ in 0..100 {
        let end = |&pid: &i32| kill(Pid::from_raw(pid), Signal::SIGKILL).is_ok();
        if since(first)
            .unwrap_or_else(all)
            .iter()
            .filter(|pid| is_ours(pid))
            .filter(|pid| end(pid))
            .count()
            == 0
        {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// The ids from `first` to the latest that the kernel has given out, if they are few.
fn since(first: Option<i32>) -> Option<Vec<i32>> {
    let latest: i32 =
        fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().nth(4)?.parse().ok()?;
    (0..32).contains(&(latest - first?)).then_some(first?..=latest).map(Vec::from_iter)
}

fn all() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}
