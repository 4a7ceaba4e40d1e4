//! What one run of the command shows. Only stacks that no earlier run had are given names.

use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use nix::sys::signal::Signal;
use retry_coverage::Kind;
use retry_coverage::format::crash::SIGNAL;
use retry_coverage::format::injection::{CallPath, EXIT, FIRED};
use retry_coverage::format::journal::{Counted, Journal, NodeId, UNKNOWN_MODULE};
use retry_coverage::format::row::{Row, Status};
use retry_coverage::symbols::{Role, Stack};

use super::endings::{self, Ending, Event, Manner};
use super::survey::OwnStacks;
use crate::judge::Resolved;
use crate::trial::{self, Outcome, Streams};

pub struct Evidence {
    pub ending: trial::Ending,
    pub streams: Streams,
    pub took: Duration,
    /// Those in which a request was failed, or in a control run all.
    pub processes: Vec<Process>,
    /// Whether other processes were recorded too.
    pub has_others: bool,
    /// Why the recording is not whole.
    pub loss: Option<String>,
}

#[derive(Default)]
pub struct Process {
    pub program: String,
    pub has_died: bool,
    /// Whether its end was recorded, and with it what it kept.
    pub has_finished: bool,
    pub crash: Option<(Signal, Arc<Ending>)>,
    pub exit: Option<(u8, Arc<Ending>)>,
    /// Its panics and failed assertions.
    pub endings: Vec<Arc<Ending>>,
    /// What the stacks of the first control run held at exit, each from its site outward.
    pub kept: HashMap<(Kind, Vec<String>), u64>,
    /// What the project's other stacks held then. It may be a cache that only an error fills.
    pub kept_elsewhere: u64,
    /// The stack of the failed request, unless it is the one that was planned.
    pub other_stack: Option<Arc<[String]>>,
}

pub fn has_fired(journal: &Journal) -> bool {
    journal.notes.iter().any(|note| note.message == FIRED)
}

/// Why a stack is of interest.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Use {
    Kept,
    Refused,
    Exit(u8),
    Crash(Signal),
    /// It may be that of a panic, which allocates.
    Event,
}

#[derive(Clone)]
enum Named {
    Request(Arc<[String]>),
    Ending(Arc<Ending>),
    Nothing,
}

struct Wanted {
    process: usize,
    key: usize,
    leaf: NodeId,
    /// The same in every run.
    id: (CallPath, Use),
}

pub struct Reader<'a> {
    names: Mutex<HashMap<(CallPath, Use), Named>>,
    own_stacks: &'a OwnStacks,
    has_events: bool,
    /// Whether Rust's test harness ran.
    pub has_harness: bool,
    pub has_rust_main: bool,
}

impl<'a> Reader<'a> {
    /// `first` has the journals of the first control run, and `outcome` the rest of it.
    pub fn new(
        first: &Resolved,
        outcome: Outcome,
        own_stacks: &'a OwnStacks,
    ) -> Result<(Self, Evidence)> {
        let symbols = || first.journals.iter().flat_map(|it| first.symbols.of_nodes(it)).flatten();
        let reader = Self {
            names: Mutex::default(),
            own_stacks,
            has_events: symbols().any(endings::has_events),
            has_harness: symbols().any(|it| it.role == Role::Harness),
            has_rust_main: symbols()
                .any(|it| it.role == Role::Toolchain && it.text.contains("lang_start")),
        };
        let wanted = reader.wanted(&first.journals, None);
        reader.learn(first, &Vec::from_iter(&wanted))?;
        let evidence = reader.assemble(outcome, &first.journals, &wanted);
        Ok((reader, evidence))
    }

    /// `planned` is the whole stack of the request that was to fail, if one was.
    pub fn read(&self, mut outcome: Outcome, planned: Option<CallPath>) -> Result<Evidence> {
        let mut journals = std::mem::take(&mut outcome.journals);
        let recorded = journals.len();
        journals.retain(|journal| planned.is_none() || has_fired(journal));
        let wanted = self.wanted(&journals, planned);
        let missing = Vec::from_iter(wanted.iter().filter(|it| !self.names().contains_key(&it.id)));
        if !missing.is_empty() {
            let stacks = missing.iter().map(|it| (it.process, it.leaf));
            let resolved = Resolved::only(journals, stacks, &outcome.binaries.paths());
            self.learn(&resolved, &missing)?;
            journals = resolved.journals;
        }
        Ok(Evidence {
            has_others: journals.len() < recorded,
            ..self.assemble(outcome, &journals, &wanted)
        })
    }

    fn names(&self) -> MutexGuard<'_, HashMap<(CallPath, Use), Named>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wanted(&self, journals: &[Journal], planned: Option<CallPath>) -> Vec<Wanted> {
        let mut wanted = Vec::new();
        for (process, journal) in journals.iter().enumerate() {
            let paths = journal.call_paths();
            for (key, counted) in journal.keys.iter().enumerate() {
                let Some(leaf) = counted.key.subject.stack() else { continue };
                let uses = self.uses(journal, counted, leaf, planned).into_iter().flatten();
                wanted.extend(uses.map(|it| Wanted {
                    process,
                    key,
                    leaf,
                    id: (paths[leaf.0 as usize], it),
                }));
            }
        }
        wanted
    }

    fn uses(
        &self,
        journal: &Journal,
        counted: &Counted,
        leaf: NodeId,
        planned: Option<CallPath>,
    ) -> [Option<Use>; 2] {
        let label = journal.name(counted.key.label);
        let number = |prefix| label.strip_prefix(prefix)?.parse::<u8>().ok();
        // A runtime such as Java's faults on purpose, in the code that it generates.
        let is_crash = || {
            !journal.finished
                || journal.stack(leaf).take(1).all(|(_, it)| it.module != UNKNOWN_MODULE)
        };
        let crash = number(SIGNAL)
            .filter(|_| is_crash())
            .and_then(|it| Signal::try_from(i32::from(it)).ok());
        let is_other = |planned: CallPath| {
            !planned
                .is_in(&Vec::from_iter(journal.stack(leaf).map(|(_, it)| journal.code_address(it))))
        };
        match label.starts_with('\0') {
            true => [
                crash.map(Use::Crash).or(number(EXIT).map(Use::Exit)),
                (counted.refused && planned.is_some_and(is_other)).then_some(Use::Refused),
            ],
            false => [
                counted.holdings.is_some_and(|it| it.at_exit > 0).then_some(Use::Kept),
                self.has_events.then_some(Use::Event),
            ],
        }
    }

    fn learn(&self, resolved: &Resolved, wanted: &[&Wanted]) -> Result<()> {
        let nodes =
            Vec::from_iter(resolved.journals.iter().map(|it| resolved.symbols.of_nodes(it)));
        // Each has its event and the symbols outside that, unless it is a request.
        let shown = Vec::from_iter(wanted.iter().filter_map(|&it| {
            let stack = resolved.journals[it.process].stack(it.leaf);
            let all = Vec::from_iter(stack.flat_map(|(node, _)| nodes[it.process][node]));
            let event = match it.id.1 {
                Use::Kept | Use::Refused => None,
                Use::Exit(_) | Use::Crash(_) => Some((Event::Reported(Manner::Stopped), 0)),
                Use::Event => Some(endings::event(&all)?),
            };
            Some((it, event.map(|(event, at)| (event, endings::inside_harness(&all[at..])))))
        }));
        let mut named = HashMap::from_iter(wanted.iter().map(|it| (it.id, Named::Nothing)));
        if !shown.is_empty() {
            let run = resolved.run_of(shown.iter().map(|(it, event)| {
                let journal = &resolved.journals[it.process];
                let stack = match event {
                    Some((_, inside)) => Stack::of_frames(inside.iter().copied()),
                    None => Stack::of(journal, &nodes[it.process], it.leaf),
                };
                (journal, stack, Row::event(Status::Uncovered, ""))
            }))?;
            for (stack, (it, event)) in
                run.uncovered.iter().filter_map(|it| Some((it, &shown[it.key?.index()])))
            {
                let name = match event {
                    Some((event, inside)) => endings::ending(*event, inside, stack, &run)
                        .map_or(Named::Nothing, |it| Named::Ending(it.into())),
                    None => Named::Request(
                        stack.frames.iter().map(|&id| run.frame_text(id).to_owned()).collect(),
                    ),
                };
                named.insert(it.id, name);
            }
        }
        self.names().extend(named);
        Ok(())
    }

    fn assemble(&self, outcome: Outcome, journals: &[Journal], wanted: &[Wanted]) -> Evidence {
        let Outcome { ending, streams, took, missed, .. } = outcome;
        let is_killed =
            matches!(ending, trial::Ending::Exited(status) if status.signal().is_some());
        let mut processes = Vec::from_iter(journals.iter().map(|journal| Process {
            program: journal.program().map(|it| it.path.clone()).unwrap_or_default(),
            has_died: !journal.finished && !journal.is_live || is_killed && journals.len() == 1,
            has_finished: journal.finished,
            ..Process::default()
        }));
        let names = self.names();
        for it in wanted {
            let (process, counted) =
                (&mut processes[it.process], &journals[it.process].keys[it.key]);
            match (it.id.1, names[&it.id].clone()) {
                (Use::Kept, Named::Request(frames)) => {
                    let (kind, bytes) =
                        (counted.key.kind, counted.holdings.map_or(0, |it| it.at_exit));
                    match self.own_stacks.site_in(&frames) {
                        Some(depth) => {
                            *process.kept.entry((kind, frames[depth..].to_vec())).or_default() +=
                                bytes
                        }
                        None if frames.iter().any(|it| endings::is_own(it)) => {
                            process.kept_elsewhere += bytes
                        }
                        None => {}
                    }
                }
                (_, Named::Request(frames)) => {
                    let site = frames.iter().position(|it| endings::is_own(it));
                    process.other_stack = Some(frames[site.unwrap_or(0)..].into());
                }
                (Use::Exit(status), Named::Ending(at)) => process.exit = Some((status, at)),
                (Use::Crash(signal), Named::Ending(at)) => {
                    _ = process.crash.get_or_insert((signal, at))
                }
                (_, Named::Ending(ending)) => process.endings.push(ending),
                (_, Named::Nothing) => {}
            }
        }
        Evidence {
            ending,
            streams,
            took,
            processes,
            has_others: false,
            loss: missed.or_else(|| journals.iter().find_map(Journal::first_loss)),
        }
    }
}
