//! What a run says beside its stacks. A size of `None` is unknown, which is not zero.

use std::collections::BTreeSet;

use retry_coverage::Kind;

use super::compact::Text;
use super::stack::{FrameId, Stack};

#[derive(Clone, Debug, Default)]
pub struct Processes {
    pub started: u64,
    pub finished: u64,
    /// Each message is a program's name, which is empty if it is unknown.
    pub killed: Vec<Note>,
    /// How many of them the preload library recorded.
    pub preloaded: u64,
    /// The Cargo packages that they belong to.
    pub packages: Vec<Text>,
    pub programs: BTreeSet<Text>,
    /// Each as `program::test`.
    pub tests: BTreeSet<Text>,
}

#[derive(Clone, Debug)]
pub struct Note {
    pub kind: Kind,
    pub message: Text,
    pub times: u64,
}

/// The version of a file that the run was recorded from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub path: String,
    /// `None` if the file had changed before anyone could take it.
    pub checksum: Option<u32>,
}

impl Source {
    pub fn checksum_of(content: &[u8]) -> u32 {
        let mut checksum = flate2::Crc::new();
        checksum.update(content);
        checksum.sum()
    }

    /// Reads `1a2b3c4d src/lib.rs`.
    pub fn parse(text: &str) -> Option<Self> {
        let (checksum, path) = text.split_once(' ')?;
        Some(Self { path: path.to_owned(), checksum: u32::from_str_radix(checksum, 16).ok() })
    }

    pub fn to_text(&self) -> String {
        let checksum = self.checksum.map_or("changed".into(), |sum| format!("{sum:08x}"));
        format!("{checksum} {}", self.path)
    }
}

/// An `impl` block, and the frames that are written in it.
#[derive(Clone, Debug)]
pub struct Impl {
    pub header: Text,
    pub frames: Box<[FrameId]>,
}

/// The most that was held at once by the stacks whose innermost frame in a function's package is one
/// of that function's.
#[derive(Clone, Debug)]
pub struct Group {
    pub kind: Kind,
    /// Whether those are the stacks that abort inside a scope, and not the uncovered ones.
    pub is_in_scope: bool,
    pub frames: Box<[FrameId]>,
    pub most_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct ScopeFact {
    /// Where the scope is opened.
    pub frame: FrameId,
    pub fact: AboutScope,
}

#[derive(Clone, Copy, Debug)]
pub enum AboutScope {
    /// It is a retry loop of the library's.
    Retries { can_split: bool },
    /// A pool's task entered it, and held this much that it could not spill.
    Entered { kind: Kind, unspillable_bytes: u64 },
}

/// The high-water marks of a label, or of the whole process for the empty label.
#[derive(Clone, Debug)]
pub struct Usage {
    pub kind: Kind,
    pub label: Text,
    pub peak_bytes: Option<u64>,
    pub reserved_bytes: Option<u64>,
    pub gap_bytes: Option<u64>,
}

/// That of the process with the highest peak.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub kind: Kind,
    /// Microseconds, live bytes and reserved bytes.
    pub samples: Vec<[u64; 3]>,
}

#[derive(Clone, Debug)]
pub struct Residency {
    pub most_bytes: Option<u64>,
    /// The most of it that was anonymous.
    pub anonymous_bytes: Option<u64>,
    /// Microseconds and resident bytes.
    pub samples: Vec<[u64; 2]>,
}

/// The last request that a limit refused in one process.
#[derive(Clone, Debug)]
pub struct LastRefusal {
    pub process: Text,
    pub has_died: bool,
    pub live_bytes: Option<u64>,
    pub limit: Option<u64>,
    pub request: Stack,
    /// Each one's `bytes` are what it held then.
    pub holders: Vec<Stack>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_reads_as_it_is_written() {
        for checksum in [Some(Source::checksum_of(b"fn main() {}")), Some(0), None] {
            let source = Source { path: "src/a b.rs".into(), checksum };
            assert_eq!(Source::parse(&source.to_text()), Some(source));
        }
    }
}
