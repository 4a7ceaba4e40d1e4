//! The journal: what one process has seen so far, in a file that survives its death.

mod record;
mod trace;
pub(crate) mod wire;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use foldhash::HashMap;

use super::injection::{CallPath, CodeAddress};
pub use record::*;
pub use trace::{Asking, Input, Reading, Step};

/// A magic text, the format's version, and three bytes of [`Loss`] flags. Formats 1 and 2 have only
/// the first of those. Format 3 sets the other two alike, so that one damaged bit hides no loss.
pub const HEADER: [u8; 18] = *b"retry-coverage\x03\0\0\0";
const VERSION_AT: usize = 14;
pub const LOSSES_AT: usize = 16;

/// Why a process's data is incomplete.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Loss {
    Panicked = 1,
    TooMany = 2,
    Unwritable = 4,
    ForkedChild = 8,
    Missed = 16,
    Damaged = 32,
    OutOfMemory = 64,
    /// Only in format 2.
    OtherUser = 128,
}

const LOSSES: [(Loss, &str); 8] = [
    (
        Loss::OtherUser,
        "a child was started as another user, who may not load the recorder; run the tests as that user",
    ),
    (Loss::Panicked, "the recorder panicked and stopped; please report this"),
    (
        Loss::TooMany,
        "the recorder reached its limit on stacks or labels; set RETRY_COVERAGE_MIN_SIZE or use fewer labels",
    ),
    (
        Loss::Unwritable,
        "a journal could not be written; see the process's warning for the cause, such as a full disk, and run again",
    ),
    (
        Loss::ForkedChild,
        "a forked child allocated and could not be recorded; start it with libc's `fork` under `retry-coverage run`, or wrap its code in `ignore`",
    ),
    (
        Loss::Missed,
        "allocations were missed while the recorder was starting or interrupted; run again",
    ),
    (Loss::Damaged, "a journal is damaged or cut short; delete it and run again"),
    (
        Loss::OutOfMemory,
        "the recorder itself ran out of memory and stopped; raise the process's memory limit",
    ),
];

/// `out.csv.<pid>-<nanoseconds>.journal`
pub fn path_beside(out: &Path, pid: u32, time: Duration) -> PathBuf {
    out.with_added_extension(format!("{pid}-{}.journal", time.as_nanos()))
}

/// The `<pid>-<nanoseconds>` of a journal's name, which no other process has.
pub fn id_of(path: &Path) -> Option<&str> {
    let id = Path::new(path.file_stem()?).extension()?.to_str()?;
    (path.extension()? == "journal" && parts(id).is_some()).then_some(id)
}

/// The id of a journal's process, and the nanoseconds from 1970 to its start.
pub fn process_of(path: &Path) -> Option<(u32, u128)> {
    parts(id_of(path)?)
}

fn parts(id: &str) -> Option<(u32, u128)> {
    let (pid, time) = id.split_once('-')?;
    pid.parse().ok().zip(time.parse().ok())
}

/// The journals of the processes that write to `out`.
pub fn paths_beside(out: &Path) -> io::Result<Vec<PathBuf>> {
    let is_ours = |path: &PathBuf| {
        let stem = Path::new(path.file_stem().unwrap_or_default());
        id_of(path).is_some() && stem.file_stem() == out.file_name()
    };
    let folder =
        out.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(is_ours);
    paths.sort();
    Ok(paths)
}

/// Whether the zero that starts `rest` is a damaged tag. That of a record which a kill has cut short
/// is zero too, but nothing follows such a record.
fn hides_records(rest: &[u8]) -> bool {
    let used = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    (0..u8::BITS).filter(|_| used > 0).any(|bit| {
        let repaired = [&[1 << bit], &rest[1..used]].concat();
        let mut input = &repaired[..];
        Record::decode(&mut input, true).is_some() && !input.is_empty()
    })
}

/// What the records say about one key.
#[derive(Debug)]
pub struct Counted {
    pub key: Key,
    /// Exact once there are `holdings`, and a lower bound until then.
    pub requests: Requests,
    pub holdings: Option<Holdings>,
    /// Unknown in format 1.
    pub high_water: Option<u64>,
    pub at_label_gap: u64,
    pub test: u32,
    pub refused: bool,
    /// How often the limit refused it.
    pub over_limit: u64,
}

impl Counted {
    fn new(key: Key) -> Self {
        let requests = Requests::default();
        Self {
            key,
            requests,
            holdings: None,
            high_water: None,
            at_label_gap: 0,
            test: 0,
            refused: false,
            over_limit: 0,
        }
    }
}

/// A journal's records. Every number in them refers to something that is here.
#[derive(Debug, Default)]
pub struct Journal {
    pub process: Process,
    pub launch: Launch,
    pub modules: Vec<Module>,
    pub nodes: Vec<Node>,
    names: Vec<String>,
    pub scopes: Vec<Scope>,
    pub keys: Vec<Counted>,
    pub notes: Vec<Note>,
    pub usages: Vec<Usage>,
    pub timelines: Vec<Timeline>,
    pub held: Vec<Held>,
    pub loops: Vec<Loop>,
    pub threads: Vec<Thread>,
    /// In the order in which they happened.
    pub refusals: Vec<Refusal>,
    /// The project's folder, if the preload library recorded the process.
    pub root: Option<PathBuf>,
    pub residency: Option<Residency>,
    /// The most anonymous memory that the process was seen to have.
    pub anonymous: Option<u64>,
    pub inputs: Vec<Input>,
    /// In the order in which they happened.
    pub steps: Vec<Step>,
    checkpoints: Vec<Checkpoint>,
    /// Whole only if the journal is `finished`.
    pub levels: Vec<Level>,
    /// Whether the process ended by itself, and wrote its totals.
    pub finished: bool,
    /// Whether the process, or a fork of it, had not ended when the journal was read.
    pub is_live: bool,
    /// The place in `modules` of the one that the user built with the recorder.
    program: usize,
    losses: u8,
}

impl Journal {
    pub fn read(path: &Path) -> io::Result<Self> {
        Self::parse(&fs::read(path)?)
    }

    /// Keeps what comes before any damage. Fails only for a later release's format.
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let mut journal = Self::default();
        let version = bytes.strip_prefix(&HEADER[..VERSION_AT]).and_then(<[u8]>::first);
        let has_checksums = version >= Some(&3);
        let header = bytes.split_at_checked(if has_checksums { HEADER.len() } else { LOSSES_AT });
        let (Some(&version @ 1..), Some((header, mut input))) = (version, header) else {
            journal.losses =
                if bytes.iter().all(|&byte| byte == 0) { Loss::Unwritable } else { Loss::Damaged }
                    as u8;
            return Ok(journal);
        };
        if version > HEADER[VERSION_AT] {
            return Err(io::Error::other("it is from a later release; upgrade retry-coverage-cli"));
        }
        journal.losses = header[VERSION_AT + 1..].iter().fold(0, |all, flags| all | flags);
        let mut latest = HashMap::default();
        // The totals that were written for an `exec`, which count only if it did not fail.
        let mut provisional = None;
        let mut read_all = || {
            while input.first().is_some_and(|&tag| tag != 0) {
                match (Record::decode(&mut input, has_checksums)?, &mut provisional) {
                    (Record::Exec(Exec { has_failed }), _) => {
                        provisional = (!has_failed).then(Vec::new)
                    }
                    (record, Some(totals)) => totals.push(record),
                    (record, None) => journal.take(record, &mut latest)?,
                }
            }
            provisional
                .take()
                .into_iter()
                .flatten()
                .try_for_each(|it| journal.take(it, &mut latest))?;
            (!has_checksums || !hides_records(input)).then_some(())
        };
        if read_all().is_none() || journal.process.pid == 0 {
            journal.losses |= Loss::Damaged as u8;
        }
        for ((key, _), requests) in latest {
            let counted = &mut journal.keys[key as usize - 1];
            if counted.holdings.is_none() {
                counted.requests.add(requests);
            }
        }
        if journal.usages.is_empty() {
            journal.use_checkpoints();
        }
        Ok(journal)
    }

    /// Gives a process that wrote no totals the lower bounds that its checkpoints show.
    fn use_checkpoints(&mut self) {
        self.checkpoints.sort_by_key(|it| it.sample.micros);
        for kind in super::KINDS {
            let samples = Vec::from_iter(
                self.checkpoints.iter().filter(|it| it.kind == kind).map(|it| it.sample),
            );
            let most = |figure: fn(&Sample) -> u64| samples.iter().map(figure).max().unwrap_or(0);
            let [peak, reserved, gap] = [
                |it: &Sample| it.live,
                |it: &Sample| it.reserved,
                |it: &Sample| it.live.saturating_sub(it.reserved),
            ]
            .map(most);
            if peak > 0 || reserved > 0 {
                self.usages.push(Usage { kind, label: 0, peak, reserved, gap });
                self.timelines.push(Timeline { kind, samples });
            }
        }
        let resident = |it: &Checkpoint| Resident { micros: it.sample.micros, bytes: it.resident };
        let samples =
            Vec::from_iter(self.checkpoints.iter().map(resident).filter(|it| it.bytes > 0));
        self.residency = self.residency.take().or(samples
            .iter()
            .map(|it| it.bytes)
            .max()
            .map(|peak| Residency { peak, samples }));
    }

    fn take(&mut self, record: Record, latest: &mut HashMap<(u32, u32), Requests>) -> Option<()> {
        let check = |known: bool| known.then_some(());
        let (nodes, names) = (self.nodes.len() as u32, self.names.len() as u32);
        match record {
            Record::Process(process) => self.process = process,
            Record::Launch(launch) => self.launch = launch,
            Record::Module(module) => self.modules.push(module),
            Record::Node(node) => {
                check(
                    node.parent.0 <= nodes
                        && (node.module == CUT_MODULE
                            || node.module as usize <= self.modules.len()),
                )?;
                self.nodes.push(node);
            }
            Record::Name(name) => self.names.push(name),
            Record::Scope(scope) => self.scopes.push(scope),
            Record::Key(key) => {
                let scope = |id: ScopeId| (1..=self.scopes.len()).contains(&(id.0 as usize));
                check(key.label <= names)?;
                check(match key.subject {
                    Subject::Stack(node) => node.0 <= nodes,
                    Subject::Scope(id) | Subject::Entered(id) => scope(id),
                    Subject::Nested { inner, outer } => scope(inner) && scope(outer),
                    Subject::Skipped => true,
                    Subject::Covered { stack, scope: inner, outer } => {
                        stack.0 <= nodes && scope(inner) && outer.is_none_or(scope)
                    }
                })?;
                self.keys.push(Counted::new(key));
            }
            Record::Progress(progress) => {
                check(progress.test <= names)?;
                let index = progress.key.checked_sub(1)? as usize;
                let tests = [self.keys.get(index)?.test, progress.test];
                self.keys[index].test = tests
                    .into_iter()
                    .max_by_key(|&test| super::test_name::test_rank(self.name(test)))?;
                self.keys[index].refused |= progress.refused;
                latest.insert((progress.key, progress.table), progress.requests);
            }
            Record::Total(total) => {
                let counted = self.keys.get_mut(total.key.checked_sub(1)? as usize)?;
                (counted.requests, counted.holdings) = (total.requests, Some(total.holdings));
            }
            Record::Note(note) => self.notes.push(note),
            Record::Usage(usage) => self.usages.push(check(usage.label <= names).and(Some(usage))?),
            Record::Timeline(timeline) => self.timelines.push(timeline),
            Record::Loop(known) => {
                check((1..=self.scopes.len()).contains(&(known.scope as usize)))?;
                self.loops.push(known);
            }
            Record::Held(held) => {
                self.held.push(check(held.label.max(held.test) <= names).and(Some(held))?)
            }
            Record::HighWaterMark(HighWaterMark { key, bytes }) => {
                let counted = self.keys.get_mut(key.checked_sub(1)? as usize)?;
                counted.high_water = counted.high_water.max(Some(bytes));
            }
            Record::Level(level) => {
                check((1..=self.keys.len()).contains(&(level.key as usize)))?;
                self.levels.push(level);
            }
            Record::Thread(thread) => {
                self.threads.push(check(thread.name <= names).and(Some(thread))?)
            }
            Record::Preloaded(Preloaded { root }) => self.root = Some(root.into()),
            Record::Anonymous(Anonymous { peak }) => self.anonymous = Some(peak),
            Record::Residency(residency) => self.residency = Some(residency),
            Record::Hosted(Hosted { module }) => {
                self.program = module.checked_sub(1)? as usize;
                check(self.program < self.modules.len())?;
            }
            Record::Refusal(refusal) => {
                let is_key = |key: u32| (1..=self.keys.len()).contains(&(key as usize));
                check(refusal.changes.iter().all(|holder| is_key(holder.key)))?;
                let (key, count) = (refusal.key, refusal.count);
                self.take(Record::Refused(Refused { key, count }), latest)?;
                self.refusals.push(refusal);
            }
            Record::Refused(Refused { key, count }) => {
                let counted = self.keys.get_mut(key.checked_sub(1)? as usize)?;
                counted.over_limit = counted.over_limit.max(count);
            }
            Record::Checkpoint(checkpoint) => self.checkpoints.push(checkpoint),
            Record::AtLabelGap(Holder { key, bytes }) => {
                self.keys.get_mut(key.checked_sub(1)? as usize)?.at_label_gap = bytes;
            }
            Record::Input(input) => self.inputs.push(input),
            Record::Reading(Reading { key, .. }) | Record::Asking(Asking { key, .. })
                if !(1..=self.keys.len()).contains(&(key as usize)) =>
            {
                return None;
            }
            Record::Reading(reading) => self.steps.push(Step::Reading(reading)),
            Record::Asking(asking) => self.steps.push(Step::Asking(asking)),
            Record::Finished(_) => self.finished = true,
            Record::Exec(_) => {}
        }
        Some(())
    }

    /// The executable, or the library that holds the recorder.
    pub fn program(&self) -> Option<&Module> {
        self.modules.get(self.program)
    }

    /// Whether the executable only loaded the [`program`](Self::program).
    pub fn is_hosted(&self) -> bool {
        self.program != 0
    }

    /// A label or a test's name. Zero is the empty one.
    pub fn name(&self, id: u32) -> &str {
        id.checked_sub(1).map_or("", |index| &self.names[index as usize])
    }

    /// Adds a test that the recorder could not name, and gives its name's number.
    pub fn add_test(&mut self, name: String) -> u32 {
        self.names.push(name);
        self.threads.push(Thread { name: self.names.len() as u32, is_test: true });
        self.names.len() as u32
    }

    /// Adds a key that has no requests.
    pub fn add_stack(&mut self, leaf: NodeId, label: String) {
        self.names.push(label);
        let (kind, label) = (crate::Kind::Host, self.names.len() as u32);
        self.keys.push(Counted::new(Key { kind, subject: Subject::Stack(leaf), label }));
    }

    /// The frames of a stack, innermost first.
    pub fn stack(&self, leaf: NodeId) -> impl Iterator<Item = (usize, Node)> {
        let index = |id: NodeId| Some(id.0.checked_sub(1)? as usize);
        std::iter::successors(index(leaf), move |&at| index(self.nodes[at].parent))
            .map(|at| (at, self.nodes[at]))
    }

    pub fn code_address(&self, node: Node) -> CodeAddress {
        let module = node.module.checked_sub(1).and_then(|index| self.modules.get(index as usize));
        CodeAddress::new(module.map_or(&[], |module| &module.build_id), node.offset)
    }

    /// By [`NodeId`]: a name for each stack that is the same in every run of one build.
    pub fn call_paths(&self) -> Vec<CallPath> {
        let mut paths = vec![CallPath::default()];
        for &node in &self.nodes {
            paths.push(paths[node.parent.0 as usize].then(self.code_address(node)));
        }
        paths
    }

    /// Why the data is incomplete, if it is.
    pub fn first_loss(&self) -> Option<String> {
        let note = self.notes.iter().find(|note| note.incomplete).map(|note| note.message.clone());
        note.or(self.losses().next().map(str::to_owned))
    }

    /// What was lost, each with its fix.
    pub fn losses(&self) -> impl Iterator<Item = &'static str> {
        LOSSES
            .into_iter()
            .filter(|(loss, _)| self.losses & *loss as u8 != 0)
            .map(|(_, message)| message)
    }
}
