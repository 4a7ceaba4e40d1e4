//! The `external-sort` binary, as its user runs it.

mod sorting;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Output};

use sorting::{random_lines, sorted};
use tempfile::TempDir;

retry_coverage::install!();

const BINARY: &str = env!("CARGO_BIN_EXE_external-sort");

/// Holds `in` and an old `out`, and is the TMPDIR.
struct Folder(TempDir);

impl Folder {
    fn new(input: &[u8]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.path("in"), input).unwrap();
        fs::write(folder.path("out"), "old").unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, command: &mut Command) -> Output {
        command.current_dir(&self.0).env("TMPDIR", self.0.path()).output().unwrap()
    }

    fn sort(&self, memory: &str, input: &str, output: &str) -> Output {
        self.run(Command::new(BINARY).args(["--memory", memory, input, output]))
    }

    /// Sorts after a line of shell. Under a limit on files it is not recorded, as that would cut the recording.
    fn sort_after(&self, shell: &str, memory: &str) -> Output {
        let script = format!("{shell}; exec \"$0\" --memory {memory} in out");
        let unrecorded = shell.contains("ulimit").then_some(("RETRY_COVERAGE_OUT", ""));
        self.run(Command::new("sh").args(["-c", &script, BINARY]).envs(unrecorded))
    }

    fn assert_out_is(&self, expected: &[u8]) {
        assert!(fs::read(self.path("out")).unwrap() == expected, "out has other bytes");
        assert_eq!(fs::read_dir(&self.0).unwrap().count(), 2, "a file was left behind");
    }

    fn assert_refused(&self, output: Output, words: &[&str]) {
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success());
        assert!(words.iter().all(|word| stderr.contains(word)), "{stderr}");
        self.assert_out_is(b"old");
    }
}

fn assert_sorts(memory: &str, input: &[u8], expected: &[u8]) {
    let folder = Folder::new(input);
    let output = folder.sort(memory, "in", "out");
    assert!(output.status.success(), "{output:?}");
    folder.assert_out_is(expected);
}

#[test]
fn lines_are_bytes_and_the_last_gets_a_newline() {
    assert_sorts("8MiB", b"\xff\na\0\n\na\t\na\r\na\nB", b"\nB\na\na\0\na\t\na\r\n\xff\n");
}

#[test]
fn empty_input_gives_empty_output() {
    assert_sorts("8MiB", b"", b"");
}

#[test]
fn input_far_above_the_limit_is_merged_in_several_passes() {
    let input = random_lines(1, 20_000, 60);
    assert_sorts("8KiB", &input, &sorted(&input));
}

#[test]
fn lines_longer_than_a_page_are_sorted() {
    let input = random_lines(2, 100, 16 << 10);
    assert_sorts("64KiB", &input, &sorted(&input));
}

#[test]
fn a_file_is_sorted_in_place_through_a_link_and_keeps_its_mode() {
    let input = random_lines(3, 2000, 60);
    let folder = Folder::new(b"");
    fs::write(folder.path("out"), &input).unwrap();
    fs::set_permissions(folder.path("out"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(folder.path("in")).unwrap();
    symlink("out", folder.path("in")).unwrap();
    assert!(folder.sort("16KiB", "in", "in").status.success());
    folder.assert_out_is(&sorted(&input));
    assert_eq!(fs::metadata(folder.path("out")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_limit_too_small_for_one_line_is_named() {
    let folder = Folder::new(&[random_lines(4, 1000, 60), vec![b'x'; 20_000]].concat());
    folder.assert_refused(folder.sort("16KiB", "in", "out"), &["too long", "Raise --memory"]);
}

#[test]
fn a_full_disk_is_named_and_leaves_nothing() {
    let folder = Folder::new(&random_lines(5, 5000, 60));
    let full = "trap '' XFSZ; ulimit -f 32";
    folder
        .assert_refused(folder.sort_after(full, "8KiB"), &["cannot spill", "too large", "TMPDIR"]);
    folder.assert_refused(folder.sort_after(full, "8MiB"), &["cannot write \"out\"", "too large"]);
}

#[test]
fn a_killed_sort_leaves_nothing() {
    let folder = Folder::new(&random_lines(6, 5000, 60));
    for memory in ["8KiB", "8MiB"] {
        assert_eq!(folder.sort_after("ulimit -c 0; ulimit -f 32", memory).status.code(), None);
        folder.assert_out_is(b"old");
    }
}

#[test]
fn bad_arguments_are_named() {
    let folder = Folder::new(b"a\n");
    folder.assert_refused(folder.sort("lots", "in", "out"), &["such as 8MiB"]);
    folder.assert_refused(folder.sort("100", "in", "out"), &["at least 8KiB"]);
    folder.assert_refused(folder.sort("8MiB", "missing", "out"), &["cannot read \"missing\""]);
    folder.assert_refused(folder.sort("8MiB", ".", "out"), &["cannot read \".\""]);
    folder.assert_refused(folder.sort("8MiB", "in", "."), &["must be a regular file"]);
    folder.assert_refused(folder.sort("8MiB", "in", "no/out"), &["cannot write \"no/out\""]);
    folder
        .assert_refused(folder.sort_after("export TMPDIR=no", "8MiB"), &["cannot spill to \"no\""]);
}
