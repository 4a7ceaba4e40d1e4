//! Running the command under a time limit, and leaving none of its processes behind.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::Result;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use retry_coverage::format::injection::Plan;
use retry_coverage::format::variables;

use super::stdin;
use crate::recording::{self, Recording, signals, variable};

pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Interrupted,
}

/// Set by Ctrl-C, which does not reach the children: each has a process group of its own.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn catch() -> Result<Self> {
        let flag = Arc::default();
        for signal in signals::interruptions() {
            signal_hook::flag::register(signal as i32, Arc::clone(&flag))?;
        }
        Ok(Self(flag))
    }

    pub fn happened(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Launch<'a> {
    pub words: &'a [OsString],
    pub plan: &'a Plan,
    pub limit: Duration,
    pub shows_output: bool,
    pub interrupt: &'a Interrupt,
}

impl Launch<'_> {
    pub fn run(&self, recording: &Recording<'_>) -> Result<Ending> {
        let output = || if self.shows_output { io::stderr().into() } else { Stdio::null() };
        let mut command = recording.command(self.words);
        // A retried test would be failed again in a new process, or worse, pass.
        command.env(variable(variables::INJECT), self.plan.to_string()).env("NEXTEST_RETRIES", "0");
        // A panic is found by the stack of its small allocation.
        command.env_remove(variable(variables::MIN_SIZE));
        command.stdin(stdin::replay()?).stdout(output()).stderr(output()).process_group(0);
        let (mut child, since) = (recording::spawn(&mut command)?, Instant::now());
        drop(command);
        let ending = loop {
            match child.try_wait()? {
                _ if self.interrupt.happened() => break Ending::Interrupted,
                Some(status) => break Ending::Exited(status),
                None if since.elapsed() > self.limit => break Ending::TimedOut,
                None => thread::sleep(Duration::from_millis(3)),
            }
        };
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
        if !matches!(ending, Ending::Exited(_)) {
            kill_strays(recording);
        }
        child.wait()?;
        Ok(ending)
    }
}

/// nextest gives each test a group of its own. Whatever the command started has inherited the
/// name of this run's folder, which nothing else knows.
fn kill_strays(recording: &Recording<'_>) {
    let mark = recording.folder.csv().into_os_string().into_encoded_bytes();
    let is_ours = |pid: &i32| {
        fs::read(format!("/proc/{pid}/environ"))
            .is_ok_and(|text| memchr::memmem::find(&text, &mark).is_some())
    };
    // One may start another meanwhile.
    for _ in 0..100 {
        let pids = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        if pids
            .filter(is_ours)
            .filter(|&pid| kill(Pid::from_raw(pid), Signal::SIGKILL).is_ok())
            .count()
            == 0
        {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
}
