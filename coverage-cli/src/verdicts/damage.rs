//! What `damage` found, and the file that keeps it for the report.

use serde::{Deserialize, Serialize};

use super::Share;

pub const DEFAULT_FILE: &str = "retry-coverage-damage.json";
pub(super) const FORMAT: u64 = 1;

/// What the program did next, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Crash,
    Abort,
    Hang,
    Error,
    Survived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Harm {
    /// A request followed the field past the threshold. Only this is a finding.
    Followed,
    /// One passed it, and no trial was left to see whether it follows.
    Unproven,
    AteMemory,
    Hung,
    Crashed,
    DidNotFollow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub harm: Harm,
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub input: String,
    pub offset: u64,
    /// Of the bytes that were changed.
    pub width: usize,
    /// Known for a field whose value explained a size.
    pub encoding: Option<String>,
    /// Those of such a field, or of a single byte.
    pub old_value: Option<u64>,
    pub new_value: Option<u64>,
    /// In hexadecimal, if they are few.
    pub old_bytes: Option<String>,
    pub new_bytes: Option<String>,
    pub requested_bytes: Option<u64>,
    pub outcome: Fate,
    /// The program's frames, innermost first, so helpers may come before the line.
    pub stack: Vec<String>,
    pub test: Option<String>,
    pub replay: String,
}

/// Why an input may have a field that was not found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unseen {
    Compressed,
    Rejected,
    TooLarge,
    NotSearched,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub path: String,
    /// How far it was read.
    pub bytes: u64,
    pub unseen: Option<Unseen>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub format: u64,
    /// False after an interruption.
    pub complete: bool,
    pub threshold_bytes: u64,
    /// Of the command, the control runs included.
    pub runs: usize,
    /// The trials in which a changed byte was read.
    pub reached: Share,
    pub fields: Share,
    pub blocks: Share,
    /// Worst first.
    pub sites: Vec<Finding>,
    /// What else a change did.
    pub others: Vec<Finding>,
    pub inputs: Vec<Input>,
}

impl Results {
    pub fn new(threshold_bytes: u64) -> Self {
        Self { format: FORMAT, threshold_bytes, ..Self::default() }
    }
}
