//! The child process: this test binary again, asked to run only the calling test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

use super::Rows;

const IS_CHILD: &str = "WORKLOAD_CHILD";
/// Printed by the child, so that one whose filter matched no test cannot pass.
const BEGAN: &str = "the workload began";
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// In the child, runs `body` and exits. In the test, returns the means to start that child.
///
/// Call it once, first thing, on the test's own thread. It can then be run many times.
pub fn workload(body: impl FnOnce()) -> Workload {
    if env::var_os(IS_CHILD).is_some() {
        retry_coverage::ignore(|| println!("{BEGAN}"));
        body();
        process::exit(0);
    }
    let folder = Rc::new(TempDir::new().unwrap());
    let mut command = this_program();
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"RETRY_COVERAGE_") {
            command.env_remove(name);
        }
    }
    command.env_remove("NEXTEST_TEST_NAME").env_remove("RUST_BACKTRACE").env(IS_CHILD, "1");
    command.env("RETRY_COVERAGE_OUT", folder.path().join("out.csv"));
    // `.ci/preloaded` runs the tests again with every child under the preload library.
    if let Some(library) = env::var_os("TEST_PRELOAD_LIBRARY") {
        command.env("LD_PRELOAD", library);
        command.env("RETRY_COVERAGE_INTERNAL_PRELOAD", env!("CARGO_MANIFEST_DIR"));
    }
    command.current_dir(folder.path()).stdin(Stdio::null());
    Workload { command, folder }
}

/// Under `.ci/arm`, the kernel cannot start it without the emulator.
fn this_program() -> Command {
    let mut words =
        env::var_os("TEST_EMULATOR").into_iter().chain([env::current_exe().unwrap().into()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// A child to start. It works in a temporary folder, and records to `out.csv` there.
pub struct Workload {
    pub command: Command,
    folder: Rc<TempDir>,
}

impl Workload {
    /// A path in the temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    pub fn spawn(&mut self) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let child = self.command.spawn().unwrap();
        Running { child, stdout, stderr, folder: self.folder.clone() }
    }

    /// Runs the child, which must succeed.
    #[track_caller]
    pub fn run(&mut self) -> Run {
        self.spawn().succeeds()
    }
}

/// A started child. Dropping it kills the child.
pub struct Running {
    pub child: Child,
    stdout: File,
    stderr: File,
    folder: Rc<TempDir>,
}

impl Running {
    #[track_caller]
    pub fn succeeds(self) -> Run {
        let run = self.wait();
        assert!(run.status.success(), "the child ended with {}:\n{}", run.status, run.stderr);
        run
    }

    #[track_caller]
    pub fn dies_by(self, signal: i32) -> Run {
        let run = self.wait();
        assert_eq!(run.status.signal(), Some(signal), "{}:\n{}", run.status, run.stderr);
        run
    }

    /// Waits for any ending within the time limit.
    #[track_caller]
    pub fn wait(mut self) -> Run {
        let since = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(since.elapsed() < TIME_LIMIT, "the child hangs:\n{}", text(&self.stderr));
            thread::sleep(Duration::from_millis(5));
        }
        let (stdout, stderr) = (text(&self.stdout), text(&self.stderr));
        let status = self.child.wait().unwrap();
        if env::var_os("TEST_PRELOAD_LIBRARY").is_some() {
            write_rows_as_the_command_would(&self.folder.path().join("out.csv"));
        }
        assert!(stdout.contains(BEGAN), "the workload never began ({status}):\n{stdout}{stderr}");
        Run { status, stdout, stderr, folder: self.folder.clone() }
    }
}

/// The preload library leaves only journals.
fn write_rows_as_the_command_would(csv: &std::path::Path) {
    use retry_coverage::format::journal::{Journal, paths_beside};
    for path in paths_beside(csv).unwrap() {
        if Journal::read(&path).is_ok_and(|journal| journal.finished) {
            _ = retry_coverage::symbols::turn_into_rows(&path, csv, &[], None, || Ok(()));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn text(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A child that has ended.
pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    folder: Rc<TempDir>,
}

impl Run {
    /// The rows of `out.csv`.
    #[track_caller]
    pub fn rows(&self) -> Rows {
        let path = self.folder.path().join("out.csv");
        assert!(path.exists(), "no CSV among {:?}:\n{}", self.files(), self.stderr);
        Rows::read(&path)
    }

    /// The names in the temporary folder, sorted.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The recorder's lines on stderr.
    pub fn warnings(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("retry-coverage:")).collect()
    }
}
