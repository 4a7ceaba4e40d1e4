//! Waiting for the command, so that each signal reaches it once.
//!
//! Ctrl-C and `kill -- -GROUP` reach the command without us, and a `kill` of our process does not.
//! A signal does not say which it is. So a witness process waits in our group, and we forward only
//! what it did not get.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getpgid, getpgrp};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::inherited;
use crate::exit::Exit;

/// The first argument, when this program is the witness.
pub const AS_WITNESS: &str = "--as-signal-witness";

/// These ask a program to end.
const INTERRUPTIONS: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const OTHERS: [Signal; 3] = [SIGALRM, SIGUSR1, SIGUSR2];

/// A service manager signals one process after another.
const WITNESS_MILLIS: u8 = 20;

/// The signals that would end this process.
pub fn interruptions() -> impl Iterator<Item = Signal> {
    INTERRUPTIONS.into_iter().filter(|&signal| !inherited::was_ignored(signal))
}

pub struct Outcome {
    pub status: ExitStatus,
    pub interruption: Option<Signal>,
}

impl Outcome {
    /// Call it last. If Ctrl-C ended the command, it ends us too, or a shell's loop would go on.
    pub fn result(&self) -> Result<()> {
        let (status, ctrl_c) = (self.status, SIGINT as i32);
        let has_ended_so = status.signal() == Some(ctrl_c) || status.code() == Some(128 + ctrl_c);
        if has_ended_so && self.interruption == Some(SIGINT) {
            emulate_default_handler(ctrl_c)?;
        }
        match status.success() {
            true => Ok(()),
            false => Err(Exit::CommandFailed.because(format!("the command failed ({status})"))),
        }
    }
}

pub struct Forwarder {
    signals: Signals,
    witness: Child,
    /// From then on, a signal ends us as it would any program.
    has_ended: Arc<AtomicBool>,
}

impl Forwarder {
    /// Call it before the command starts.
    pub fn start() -> Result<Self> {
        let mut witness = Command::new("/proc/self/exe");
        witness.arg(AS_WITNESS).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
        inherited::block_signals(&mut witness);
        let (witness, has_ended) = (witness.stderr(Stdio::null()).spawn()?, Arc::default());
        for signal in interruptions() {
            signal_hook::flag::register_conditional_default(signal as i32, Arc::clone(&has_ended))?;
        }
        let signals = Signals::new(INTERRUPTIONS.into_iter().chain(OTHERS).map(|it| it as i32))?;
        Ok(Self { signals, witness, has_ended })
    }

    pub fn wait_for(mut self, mut child: Child) -> Result<Outcome> {
        let (pid, handle) = (Pid::from_raw(child.id() as i32), self.signals.handle());
        let mut interruption = None;
        std::thread::scope(|threads| {
            // It is not reaped here, so that its id cannot go to another process while we signal it.
            threads.spawn(move || {
                while waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)
                    == Err(Errno::EINTR)
                {}
                handle.close();
            });
            let _ = SigSet::from_iter(INTERRUPTIONS.into_iter().chain(OTHERS)).thread_unblock();
            let mut is_last_round = false;
            while !std::mem::replace(&mut is_last_round, self.signals.is_closed()) {
                for signal in self.signals.wait().filter_map(|it| Signal::try_from(it).ok()) {
                    let is_ignored = inherited::was_ignored(signal) && ignores(pid, signal);
                    if INTERRUPTIONS.contains(&signal) && !is_ignored {
                        interruption = Some(signal);
                    }
                    if !has_got(&mut self.witness, signal) || getpgid(Some(pid)) != Ok(getpgrp()) {
                        let _ = kill(pid, signal);
                    }
                }
            }
        });
        self.witness.wait()?;
        self.has_ended.store(true, Ordering::SeqCst);
        Ok(Outcome { status: child.wait()?, interruption })
    }
}

fn ignores(pid: Pid, signal: Signal) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask >> (signal as u32 - 1) & 1 == 1)
}

fn has_got(witness: &mut Child, signal: Signal) -> bool {
    let mut answer = [0];
    if let (Some(to), Some(from)) = (&mut witness.stdin, &mut witness.stdout) {
        let _ = to.write_all(&[signal as u8]).and_then(|()| from.read_exact(&mut answer));
    }
    answer == [1]
}

/// For each signal's number on standard input, answers 1 if that signal has come, and forgets it.
pub fn witness() -> Result<Exit> {
    for number in io::stdin().lock().bytes() {
        let signal = SigSet::from(Signal::try_from(i32::from(number?))?);
        let pending = SignalFd::with_flags(&signal, SfdFlags::SFD_NONBLOCK)?;
        poll(&mut [PollFd::new(pending.as_fd(), PollFlags::POLLIN)], WITNESS_MILLIS)?;
        io::stdout().write_all(&[pending.read_signal()?.is_some().into()])?;
        io::stdout().flush()?;
    }
    Ok(Exit::Fine)
}
