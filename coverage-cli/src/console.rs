//! The terminal: results to stdout; progress, warnings and errors to stderr.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use retry_coverage::format::text::visible;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NOTICE: Style = AnsiColor::Yellow.on_default().bold();

/// Styles are dropped under `NO_COLOR` and in a pipe. A reader that has left is no error.
pub fn print(text: &str) -> Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// For a result that must not mix with what the tested command prints.
pub fn print_aside(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn warn(message: impl Display) {
    if !MUTED.get() {
        tell(NOTICE, "warning", message);
    }
}

thread_local! {
    static MUTED: Cell<bool> = const { Cell::new(false) };
}

/// For work whose warnings the user has seen already.
pub fn without_warnings<T>(work: impl FnOnce() -> T) -> T {
    let before = MUTED.replace(true);
    let output = work();
    MUTED.set(before);
    output
}

pub fn error(message: impl Display) {
    tell(BAD, "error", message);
}

pub fn note(message: impl Display) {
    tell(BOLD, "retry-coverage", message);
}

/// Later lines are indented, so a line break in a path cannot pass for a message of ours.
fn tell(style: Style, heading: &str, message: impl Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(visible).collect();
    let _ = writeln!(anstream::stderr(), "{style}{heading}:{style:#} {}", lines.join("\n  "));
}

/// A bar that shows on a terminal only, and goes away when it is dropped.
pub fn progress(doing: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent}%, {eta} left")
        .expect("a valid template");
    ProgressBar::new(total)
        .with_style(style.progress_chars("=> "))
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}
