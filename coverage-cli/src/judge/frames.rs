//! Judging each frame by its file and its line.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use retry_coverage::format::frame::Frame;
use retry_coverage::symbols::external;

use crate::project::{Outline, Placed, Project};

/// The crates that rustdoc makes of doctests.
const DOCTEST_CRATES: [&str; 3] = ["rust_out::", "doctest_bundle_", "doctest_runner_"];

/// How the source here stands to the source that was recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    JustRecorded,
    /// In this checkout.
    RecordedAt(SystemTime),
    /// In another.
    Unknown,
}

impl Age {
    pub fn has_changed(self, file: &Path) -> bool {
        let Self::RecordedAt(ran) = self else { return false };
        !file.metadata().and_then(|file| file.modified()).is_ok_and(|changed| changed <= ran)
    }
}

#[derive(Clone, Default)]
pub struct Judged {
    pub text: String,
    /// Where an own file is on this machine.
    pub source: Option<PathBuf>,
    /// That of an own Rust file whose lines are still those that were recorded.
    pub outline: Option<Arc<Outline>>,
    pub is_test: bool,
    /// Whether Cargo has said if its whole file is test code.
    pub is_cargos: bool,
}

impl Judged {
    pub fn frame(&self) -> Frame<'_> {
        Frame::parse(&self.text)
    }
}

pub fn judge(project: &Project, frames: &[Frame<'_>], age: Age) -> Vec<Judged> {
    let mut files = HashMap::default();
    let judge = |&frame: &Frame<'_>| {
        let of_file = frame
            .file
            .map(|it| &*files.entry(it.to_owned()).or_insert_with(|| file(project, it, age)));
        let mut judged = of_file.cloned().unwrap_or_default();
        let by_line =
            judged.outline.as_ref().zip(frame.line).is_some_and(|(it, line)| it.is_test_line(line));
        judged.is_test |= by_line || is_doctest(frame.function);
        judged.text = Frame { file: of_file.map(|it| it.text.as_str()), ..frame }.to_text();
        judged
    };
    frames.iter().map(judge).collect()
}

/// What all frames of a file share. Its text is the file's path.
fn file(project: &Project, recorded: &str, age: Age) -> Judged {
    let (text, source) = match project.place(recorded) {
        Placed::Own(shown, file) => (shown, Some(file)),
        Placed::Generated(shown) | Placed::Other(shown) => (shown, None),
        // It has not had the time to be deleted, so a remap made its path up.
        Placed::Missing(shown) if age == Age::JustRecorded => (external(shown.as_ref()), None),
        Placed::Missing(shown) => (shown.clone(), Some(project.root.join(shown))),
    };
    let rust = source.as_deref().filter(|file| file.extension() == Some("rs".as_ref()));
    let is_test = rust.and_then(|file| project.is_test_file(file));
    let outline = rust.filter(|file| !age.has_changed(file)).and_then(|file| project.outline(file));
    Judged { text, source, outline, is_test: is_test == Some(true), is_cargos: is_test.is_some() }
}

fn is_doctest(function: &str) -> bool {
    let mut paths = function.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | ':'));
    paths
        .find(|path| path.contains("::"))
        .is_some_and(|path| DOCTEST_CRATES.iter().any(|it| path.starts_with(it)))
}
