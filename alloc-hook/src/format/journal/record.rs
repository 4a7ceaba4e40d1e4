//! The records of a journal. Modules, nodes, names, scopes and keys are each numbered from 1 in
//! the order of their records, and refer only to earlier ones.

use std::path::Path;
use std::time::UNIX_EPOCH;

use super::trace::{Asking, Input, Reading};
use super::wire::{Wire, crc32, wire_as, wire_struct};
use crate::Kind;
use crate::preloaded::Place;

/// The module of an address that no file holds, such as generated code.
pub const UNKNOWN_MODULE: u32 = 0;
/// The module of the frame that marks a cut stack.
pub const CUT_MODULE: u32 = (1 << 23) - 1;

/// A frame and, through its parents, a stack. Zero is the empty stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u32);
wire_as!(NodeId, u32, |id| id.0, |id| Some(Self(id)));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScopeId(pub u32);

/// What a key counts.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    /// Uncovered requests.
    Stack(NodeId),
    /// In format 1, all of a scope's requests. Since then, only a mark that `inject` asked for.
    Scope(ScopeId),
    /// The openings of one scope inside another.
    Nested { inner: ScopeId, outer: ScopeId },
    /// Uncovered requests below `RETRY_COVERAGE_MIN_SIZE`.
    Skipped,
    /// Covered requests. Those below `RETRY_COVERAGE_MIN_SIZE` have the empty stack.
    Covered { stack: NodeId, scope: ScopeId, outer: Option<ScopeId> },
    /// Entries into a scope. The size of each is what a pool's task could not spill then.
    Entered(ScopeId),
}

impl Subject {
    /// The stack of its requests, if one was taken.
    pub fn stack(self) -> Option<NodeId> {
        match self {
            Self::Stack(stack) | Self::Covered { stack: stack @ NodeId(1..), .. } => Some(stack),
            _ => None,
        }
    }

    /// The innermost scope of covered requests.
    pub fn scope(self) -> Option<ScopeId> {
        match self {
            Self::Covered { scope, .. } => Some(scope),
            _ => None,
        }
    }

    /// These tell subjects apart, but for the outer scope of covered requests.
    #[inline(always)]
    pub fn to_parts(self) -> (u8, u32, u32) {
        match self {
            Self::Stack(node) => (1, node.0, 0),
            Self::Scope(scope) => (2, scope.0, 0),
            Self::Nested { inner, outer } => (3, inner.0, outer.0),
            Self::Skipped => (4, 0, 0),
            Self::Covered { stack, scope, .. } => (5, stack.0, scope.0),
            Self::Entered(scope) => (6, scope.0, 0),
        }
    }
}

impl Wire for Subject {
    fn put(&self, out: &mut Vec<u8>) {
        let (tag, first, second) = self.to_parts();
        tag.put(out);
        first.put(out);
        second.put(out);
        if let Self::Covered { outer, .. } = self {
            outer.map_or(0, |outer| outer.0).put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(match (u8::take(input)?, u32::take(input)?, u32::take(input)?) {
            (1, node, _) => Self::Stack(NodeId(node)),
            (2, scope, _) => Self::Scope(ScopeId(scope)),
            (3, inner, outer) => Self::Nested { inner: ScopeId(inner), outer: ScopeId(outer) },
            (4, _, _) => Self::Skipped,
            (5, stack, scope) => {
                let outer = Some(u32::take(input)?).filter(|&outer| outer != 0).map(ScopeId);
                Self::Covered { stack: NodeId(stack), scope: ScopeId(scope), outer }
            }
            (6, scope, _) => Self::Entered(ScopeId(scope)),
            _ => return None,
        })
    }
}

wire_struct!(
    #[derive(Debug, Default)]
    Process { pid: u32, package: String }
);
wire_struct!(#[derive(Clone, Debug, PartialEq, Eq, Hash)] Module { path: String, build_id: Vec<u8> });
wire_struct!(
    #[derive(Clone, Copy, Debug)]
    Node { parent: NodeId, module: u32, offset: u64 }
);
wire_struct!(
    #[derive(Debug)]
    Scope { step: String, file: String, line: u32 }
);
wire_struct!(
    #[derive(Clone, Copy, Debug)]
    Key { kind: Kind, subject: Subject, label: u32 }
);
wire_struct!(
    #[derive(Clone, Copy, Debug, Default)]
    Requests { count: u64, bytes: u64, max_bytes: u64 }
);
wire_struct!(
    #[derive(Clone, Copy, Debug, Default)]
    Holdings { at_peak: u64, at_gap: u64, at_exit: u64, blocks_at_exit: u64 }
);
wire_struct!(
    /// One thread table's counter so far. A later one for the same table and key replaces it.
    #[derive(Debug)]
    Progress { table: u32, key: u32, test: u32, requests: Requests, refused: bool }
);
wire_struct!(
    #[derive(Clone, Copy, Debug)]
    Total { key: u32, requests: Requests, holdings: Holdings }
);
wire_struct!(
    /// Something that went wrong `count` times. `incomplete` says that it cost data.
    #[derive(Debug)]
    Note { kind: Kind, incomplete: bool, count: u64, message: String }
);
wire_struct!(
    /// The high-water marks of a label, or of the process for label zero.
    #[derive(Debug)]
    Usage { kind: Kind, label: u32, peak: u64, reserved: u64, gap: u64 }
);
wire_struct!(
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    Sample { micros: u64, live: u64, reserved: u64 }
);
wire_struct!(#[derive(Debug)] Timeline { kind: Kind, samples: Vec<Sample> });
wire_struct!(
    #[derive(Debug)]
    Finished { micros: u64 }
);

wire_struct!(
    /// What a pool's consumer held when its task was closed. `site.step` is the consumer's name.
    #[derive(Debug)]
    Held { kind: Kind, site: Scope, label: u32, test: u32, bytes: u64 }
);

wire_struct!(
    /// A scope is one of this crate's retry loops.
    #[derive(Debug)]
    Loop { scope: u32, can_split: bool }
);
wire_struct!(
    /// The most that a key has held at once so far.
    #[derive(Debug)]
    HighWaterMark { key: u32, bytes: u64 }
);
wire_struct!(
    /// One thread table's share of what a key held as a moment ended, and until its next level.
    /// The shares of all tables add up to what the key held.
    #[derive(Clone, Copy, Debug)]
    Level { moment: u32, table: u32, key: u32, live: i64 }
);

wire_struct!(
    /// A thread of this name has run. Under nextest, the name is that of the process's test.
    #[derive(Debug)]
    Thread { name: u32, is_test: bool }
);

wire_struct!(
    /// The preload library recorded this process. `root` is the project's folder.
    #[derive(Debug)]
    Preloaded { root: String }
);
wire_struct!(
    /// The process's resident bytes at one time.
    #[derive(Clone, Copy, Debug, PartialEq)]
    Resident { micros: u64, bytes: u64 }
);
wire_struct!(
    /// `peak` is the kernel's high-water mark, which the samples may have missed.
    #[derive(Debug)]
    Residency { peak: u64, samples: Vec<Resident> }
);

wire_struct!(
    /// The recorder is in this library, which a host such as Java or Python has loaded.
    #[derive(Debug)]
    Hosted { module: u32 }
);

wire_struct!(
    /// The command lines of the process, and of the nearest Cargo or nextest above it.
    #[derive(Debug, Default)]
    Launch { words: Vec<String>, cargo: Vec<String> }
);

wire_struct!(
    /// What a key holds that counts toward the limit, or held at its label's largest gap.
    #[derive(Clone, Copy, Debug)]
    Holder { key: u32, bytes: u64 }
);
wire_struct!(
    /// The limit refused a key for the `count`th time, with `live` bytes in use. `changes` lists the
    /// keys of its kind that hold another amount than at that kind's previous refusal.
    #[derive(Debug)]
    Refusal { key: u32, count: u64, size: u64, live: u64, limit: u64, changes: Vec<Holder> }
);
wire_struct!(
    /// How often the limit refused a key in all.
    #[derive(Debug)]
    Refused { key: u32, count: u64 }
);

wire_struct!(
    /// The process is about to become another program, or has failed to.
    #[derive(Debug)]
    Exec { has_failed: bool }
);

wire_struct!(
    /// A point of the timeline, for a process that may not live to write it whole.
    #[derive(Clone, Copy, Debug)]
    Checkpoint { kind: Kind, sample: Sample, resident: u64 }
);

wire_struct!(
    /// The most anonymous memory that the process was seen to have resident.
    #[derive(Debug)]
    Anonymous { peak: u64 }
);

macro_rules! records {
    ($($tag:literal $variant:ident($type:ty)),* $(,)?) => {
        #[derive(Debug)]
        pub enum Record { $($variant($type)),* }

        impl Record {
            /// Writes a tag, which is never zero, the fields, and the CRC-32 of both.
            pub fn encode(&self, out: &mut Vec<u8>) {
                let start = out.len();
                match self { $(Self::$variant(fields) => { out.push($tag); fields.put(out) })* }
                out.extend(crc32(&out[start..]).to_le_bytes());
            }

            /// Formats 1 and 2 have no checksum.
            pub(super) fn decode(input: &mut &[u8], has_checksum: bool) -> Option<Self> {
                let start = *input;
                let record = match u8::take(input)? { $($tag => Wire::take(input).map(Self::$variant),)* _ => None };
                if has_checksum {
                    let checksum = crc32(&start[..start.len() - input.len()]);
                    *input = input.strip_prefix(&checksum.to_le_bytes())?;
                }
                record
            }
        }
    };
}

records!(
    1 Process(Process), 2 Module(Module), 3 Node(Node), 4 Name(String), 5 Scope(Scope), 6 Key(Key),
    7 Progress(Progress), 8 Total(Total), 9 Note(Note), 10 Usage(Usage), 11 Timeline(Timeline),
    12 Finished(Finished), 13 Held(Held), 14 HighWaterMark(HighWaterMark), 15 Level(Level),
    16 Thread(Thread), 17 Preloaded(Preloaded), 18 Residency(Residency), 19 Hosted(Hosted),
    20 Launch(Launch), 21 Refusal(Refusal), 22 Refused(Refused), 23 Loop(Loop), 24 Exec(Exec),
    25 Checkpoint(Checkpoint), 26 AtLabelGap(Holder), 27 Anonymous(Anonymous),
    28 Input(Input), 29 Reading(Reading), 30 Asking(Asking),
);

impl Requests {
    pub fn add(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.max_bytes = self.max_bytes.max(other.max_bytes);
    }
}

impl From<Place<'_>> for Scope {
    fn from(Place { name, file, line, .. }: Place<'_>) -> Self {
        Self { step: name.get().into_owned(), file: file.get().into_owned(), line }
    }
}

impl Module {
    /// For a file linked without a build id: its size and the time of its last change.
    pub fn stand_in_for_build_id(path: &Path) -> Vec<u8> {
        let stamp = path.metadata().ok().and_then(|file| {
            let changed = file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
            Some(format!("{}@{}", file.len(), changed.as_nanos()))
        });
        stamp.unwrap_or_default().into_bytes()
    }
}

impl Note {
    /// Says that data is missing.
    pub fn loss(kind: Kind, message: String) -> Self {
        Self { kind, incomplete: true, count: 1, message }
    }

    pub fn warning(kind: Kind, message: String) -> Self {
        Self { incomplete: false, ..Self::loss(kind, message) }
    }
}
