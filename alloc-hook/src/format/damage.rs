//! What `retry-coverage damage` tells the recorder, and what it finds afterwards.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

/// The labels of the stacks of requests, by whether their thread had read an input.
pub const BEFORE_INPUT: &str = "\0before input";
pub const AFTER_INPUT: &str = "\0after input";
/// The label of the stacks that read an input.
pub const READ: &str = "\0read";

/// The names of the inputs that are no files.
pub const STDIN: &str = "<stdin>";
pub const MARKED: &str = "<mark_input>";

/// The folder of kept files has a symbolic link to each path that a run may change. What was at that
/// path lies beside the link, with this extension. Without that, the run made the path.
pub const ORIGINAL: &str = "original";
/// A link with this extension holds the [`identity`] of that file.
pub const IDENTITY: &str = "identity";
/// An empty file with this extension says that the run was seen to write there.
pub const WRITTEN: &str = "written";

/// The same under each of a file's names. An inode's number alone is soon used again.
#[cfg(unix)]
pub fn identity(file: &std::fs::Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    let born = file
        .created()
        .or(file.modified())
        .ok()
        .and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
    format!("{}-{}-{}", file.dev(), file.ino(), born.unwrap_or_default().as_nanos())
}

/// Whether a file is known to be younger than the folder of kept files.
pub fn is_younger(file: &std::fs::Metadata, folder: &std::path::Path) -> Option<bool> {
    Some(file.created().ok()? > folder.metadata().ok()?.created().ok()?)
}

/// One trial.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub bounds: Bounds,
    pub change: Change,
}

/// These apply in every process, since the one that reads the bytes may pass them on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// A request of this size or more is refused.
    pub request: u64,
    /// A process is ended if it would hold more than this.
    pub live: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    /// Either number of an [`Input`](super::journal::Input).
    pub input: u64,
    pub offset: u64,
    pub edit: Edit,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edit {
    /// It applies only while the bytes start as `old` does, since the program may write others there.
    Put {
        old: Vec<u8>,
        new: Vec<u8>,
    },
    Fill {
        length: u64,
        byte: u8,
        only_zeros: bool,
    },
}

impl Change {
    pub fn span(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(match &self.edit {
            Edit::Put { new, .. } => new.len() as u64,
            Edit::Fill { length, .. } => *length,
        })
    }

    /// `bytes` were read at `start`. False if none of them changed.
    pub fn apply(&self, start: u64, bytes: &mut [u8]) -> bool {
        let inside = |at: u64| at.saturating_sub(start).min(bytes.len() as u64) as usize;
        let (span, skipped) = (self.span(), start.saturating_sub(self.offset) as usize);
        let (from, to) = (inside(span.start), inside(span.end));
        let (bytes, mut has_changed) = (&mut bytes[from..to], false);
        let mut set = |byte: &mut u8, new| has_changed |= std::mem::replace(byte, new) != new;
        match &self.edit {
            Edit::Put { old, .. } if old.iter().skip(skipped).zip(&*bytes).any(|(a, b)| a != b) => {
            }
            Edit::Put { new, .. } => {
                bytes.iter_mut().zip(new.iter().skip(skipped)).for_each(|(it, &new)| set(it, new));
            }
            &Edit::Fill { byte, only_zeros, .. } => {
                bytes.iter_mut().filter(|it| **it == 0 || !only_zeros).for_each(|it| set(it, byte));
            }
        }
        has_changed
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One word that needs no quotes in a shell, since a replay line holds it.
impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Bounds { request, live }, Change { input, offset, edit }) =
            (self.bounds, &self.change);
        write!(out, "{input:x}:{offset}:")?;
        match edit {
            Edit::Put { old, new } => write!(out, "put:{}:{}", hex(old), hex(new)),
            Edit::Fill { length, byte, only_zeros } => {
                write!(out, "{}:{length}:{byte:02x}", if *only_zeros { "zeros" } else { "all" })
            }
        }?;
        write!(out, ":{request}:{live}")
    }
}

impl FromStr for Damage {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = |word: &str| -> Option<Vec<u8>> {
            let pairs = (0..word.len()).step_by(2);
            pairs.map(|at| u8::from_str_radix(word.get(at..at + 2)?, 16).ok()).collect()
        };
        let parse = || {
            let [input, offset, verb, first, second, request, live] =
                Vec::from_iter(text.split(':')).try_into().ok()?;
            let edit = match verb {
                "put" => Edit::Put { old: bytes(first)?, new: bytes(second)? },
                "zeros" | "all" => Edit::Fill {
                    length: first.parse().ok()?,
                    byte: *bytes(second)?.first()?,
                    only_zeros: verb == "zeros",
                },
                _ => return None,
            };
            let (input, offset) = (u64::from_str_radix(input, 16).ok()?, offset.parse().ok()?);
            let bounds = Bounds { request: request.parse().ok()?, live: live.parse().ok()? };
            Some(Self { bounds, change: Change { input, offset, edit } })
        };
        parse().ok_or("expected the word from a replay line that `damage` printed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(word: &str, piece: usize) -> Vec<u8> {
        let damage: Damage = word.parse().unwrap();
        assert_eq!(damage.to_string(), word);
        let mut bytes = vec![9, 5, 0, 7, 0, 0];
        for (index, part) in bytes.chunks_mut(piece).enumerate() {
            damage.change.apply((index * piece) as u64, part);
        }
        bytes
    }

    #[test]
    fn a_change_is_the_same_however_its_bytes_are_read() {
        for piece in 1..=6 {
            assert_eq!(changed("a1:1:put:05:818202:1:2", piece), [9, 0x81, 0x82, 2, 0, 0]);
            assert_eq!(changed("a1:1:zeros:4:7f:1:2", piece), [9, 5, 0x7F, 7, 0x7F, 0]);
            assert_eq!(changed("a1:4:all:90:ff:1:2", piece), [9, 5, 0, 7, 0xFF, 0xFF]);
        }
    }

    #[test]
    fn a_field_that_now_holds_another_value_is_left_alone() {
        assert_eq!(changed("a1:1:put:0600:0101:1:2", 6), [9, 5, 0, 7, 0, 0]);
    }
}
