//! A temporary folder, and commands that run in it under a time limit.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::signal::{SigHandler, Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{Outcome, Report, Row, csv};

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A sandbox whose `out.csv` holds one finished process with these rows.
    pub fn with_rows(rows: &[Row]) -> Self {
        let sandbox = Self::new();
        sandbox.write("out.csv", csv(rows));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Also makes the file's folders.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// The names in a folder, sorted.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The real binary. `words` are split at spaces; [`Cmd::args`] takes any others.
    pub fn cli(&self, words: &str) -> Cmd {
        self.command(env!("CARGO_BIN_EXE_retry-coverage")).args(words.split_whitespace())
    }

    /// Any program, without the settings of whoever runs the tests.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        let mut command = Command::new(program);
        let theirs =
            ["RETRY_COVERAGE_", "NEXTEST_", "GITHUB_", "CLICOLOR", "NO_COLOR", "RUST_BACK"];
        for (name, _) in env::vars_os() {
            if theirs.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        // A shell starts a background job with some of these ignored.
        let heed = |signal| {
            // SAFETY: the default is no handler, and setting it is safe between `fork` and `exec`.
            unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }.map(drop)
        };
        let all = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT];
        // SAFETY: as above.
        unsafe { command.pre_exec(move || Ok(all.into_iter().try_for_each(heed)?)) };
        Cmd { command, stdin: String::new() }.in_folder(self.0.path().into())
    }

    /// Runs `report WORDS`, which must succeed, and reads its `report.json`.
    #[track_caller]
    pub fn report(&self, words: &str) -> Report {
        self.cli(&format!("report {words}")).exits(0);
        self.last_report()
    }

    /// The `report.json` in the default folder.
    #[track_caller]
    pub fn last_report(&self) -> Report {
        Report(serde_json::from_str(&self.report_file("report.json")).unwrap())
    }

    #[track_caller]
    pub fn report_file(&self, name: &str) -> String {
        self.read(&format!("retry-coverage-report/{name}"))
    }
}

#[must_use]
pub struct Cmd {
    command: Command,
    stdin: String,
}

impl Cmd {
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn in_folder(mut self, folder: PathBuf) -> Self {
        self.command.current_dir(&folder);
        self.env("PWD", folder)
    }

    pub fn stdin(self, text: &str) -> Self {
        Self { stdin: text.into(), ..self }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        let outcome = self.ends();
        assert_eq!(outcome.status.code(), Some(code), "{outcome}");
        outcome
    }

    /// Waits for any ending. Past the time limit, kills the command and its children, and fails.
    #[track_caller]
    pub fn ends(mut self) -> Outcome {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(self.stdin.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        self.command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let mut child = self.command.stdin(stdin).process_group(0).spawn().unwrap();
        let since = Instant::now();
        while child.try_wait().unwrap().is_none() {
            if since.elapsed() > TIME_LIMIT {
                killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL).unwrap();
                child.wait().unwrap();
                panic!("{:?} hangs:\n{}", self.command, text(stderr));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Outcome { status: child.wait().unwrap(), stdout: text(stdout), stderr: text(stderr) }
    }
}

fn text(mut file: File) -> String {
    file.rewind().and_then(|()| io::read_to_string(file)).unwrap()
}
