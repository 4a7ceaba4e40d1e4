//! Running the command with one change, and reading what came of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::BuildHasher;
use std::os::unix::process::ExitStatusExt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use nix::libc::{SIGABRT, SIGKILL};
use retry_coverage::format::crash::SIGNAL;
use retry_coverage::format::damage::{Bounds, Change, Damage};
use retry_coverage::format::injection::{CallPath, Plan};
use retry_coverage::format::journal::{Journal, NodeId, Step};

use super::lines::{self, Calls};
use crate::exit::Exit;
use crate::judge::Resolved;
use crate::trial::kept::Kept;
use crate::trial::output::Stable;
use crate::trial::{Ending, Launch, Outcome, Runner, narrow};
use crate::verdicts::damage::Fate;

/// How many of one process's refused requests are looked at.
const MOST_REQUESTS: usize = 8;

/// A request that passed one of the bounds.
pub struct Request {
    pub size: u64,
    pub calls: Calls,
    /// The stack that last read a changed byte.
    pub read: Calls,
}

pub struct Seen {
    /// Whether a changed byte was read.
    pub is_reached: bool,
    /// Whether it ended and printed as the control run did, and allocated at all of its stacks.
    pub is_as_control: bool,
    /// The same for two trials that ended alike and allocated at the same stacks.
    pub course: u64,
    pub fate: Fate,
    pub requests: Vec<Request>,
    /// The one test that was run, if the command could be narrowed to it.
    pub test: Option<String>,
}

struct Control {
    output: Stable,
    stacks: HashSet<CallPath>,
}

pub struct Trials<'a> {
    pub runner: &'a Runner<'a>,
    pub command: &'a [OsString],
    pub bounds: Bounds,
    pub limit: Duration,
    /// How many have been made.
    pub count: usize,
    kept: Kept,
    /// By the test that the command is narrowed to. `None` if that does not pass alone.
    controls: BTreeMap<Option<String>, Option<Control>>,
    names: HashMap<CallPath, Calls>,
}

/// Whether the process read a changed byte, or passed a bound.
fn is_reached(journal: &Journal) -> bool {
    !journal.steps.is_empty()
}

fn stacks(journals: &[Journal]) -> HashSet<CallPath> {
    let of_one = |journal: &Journal| {
        let (paths, keys) = (journal.call_paths(), journal.keys.iter());
        let requests = keys.filter(|it| !journal.name(it.key.label).starts_with('\0'));
        Vec::from_iter(requests.filter_map(|it| Some(paths[it.key.subject.stack()?.0 as usize])))
    };
    journals.iter().flat_map(of_one).collect()
}

impl<'a> Trials<'a> {
    pub fn new(
        runner: &'a Runner<'a>,
        command: &'a [OsString],
        kept: Kept,
        bounds: Bounds,
        limit: Duration,
    ) -> Self {
        let (controls, names) = Default::default();
        Self { runner, command, bounds, limit, count: 0, kept, controls, names }
    }

    /// Makes the control run of the whole command, and gives the hashes of its inputs' names.
    pub fn begin(&mut self) -> Result<HashSet<u64>> {
        let Outcome { ending, journals, .. } = self.control(None, self.command)?;
        if !ending.is_success() {
            return Err(Exit::CommandFailed.because(format!(
                "the command passed once, and then failed with nothing changed ({ending}); make it pass every time"
            )));
        }
        Ok(journals.iter().flat_map(|it| &it.inputs).map(|it| it.by_name).collect())
    }

    fn launch(&mut self, words: &[OsString], change: Option<&Change>) -> Result<Outcome> {
        let plan =
            &Plan::Damage(change.map(|it| Damage { bounds: self.bounds, change: it.clone() }));
        let outcome =
            self.runner.run(Launch { words, plan, limit: self.limit, shows_output: false })?;
        self.kept.restore().and(Ok(outcome))
    }

    fn control(&mut self, test: Option<String>, words: &[OsString]) -> Result<Outcome> {
        let outcome = self.launch(words, None)?;
        let control = outcome.ending.is_success().then(|| Control {
            output: Stable::new(outcome.streams.stdout.clone(), false),
            stacks: stacks(&outcome.journals),
        });
        self.controls.insert(test, control);
        Ok(outcome)
    }

    /// One test decides, unless it does not pass alone or does not get there.
    pub fn run(&mut self, change: &Change, test: Option<&str>) -> Result<Rc<Seen>> {
        self.count += 1;
        if let Some(words) = test.and_then(|test| narrow::only(self.command, test)) {
            let test = test.map(str::to_owned);
            if !self.controls.contains_key(&test) {
                self.control(test.clone(), &words)?;
            }
            if self.controls[&test].is_some() {
                let outcome = self.launch(&words, Some(change))?;
                if outcome.journals.iter().any(is_reached) {
                    return self.read(outcome, test);
                }
            }
        }
        let outcome = self.launch(self.command, Some(change))?;
        self.read(outcome, None)
    }

    fn read(&mut self, outcome: Outcome, test: Option<String>) -> Result<Rc<Seen>> {
        let (stacks, fate) = (stacks(&outcome.journals), fate(&outcome));
        let is_as_control = self.controls[&test].as_ref().is_some_and(|it| {
            fate == Fate::Survived
                && it.stacks.is_subset(&stacks)
                && it.output.difference(&outcome.streams.stdout).is_none()
        });
        let course =
            stacks.iter().fold(FixedState::default().hash_one(fate), |sum, it| sum ^ it.number());
        Ok(Rc::new(Seen {
            is_reached: outcome.journals.iter().any(is_reached),
            is_as_control,
            course,
            fate,
            requests: self.requests(outcome)?,
            test,
        }))
    }

    /// Only stacks that no earlier trial had are given names.
    fn requests(&mut self, Outcome { journals, binaries, .. }: Outcome) -> Result<Vec<Request>> {
        let mut found = Vec::new();
        for (process, journal) in journals.iter().enumerate().filter(|it| is_reached(it.1)) {
            let (paths, mut read) = (journal.call_paths(), NodeId(0));
            let leaf =
                |key: u32| journal.keys[key as usize - 1].key.subject.stack().unwrap_or(NodeId(0));
            let requests = journal.steps.iter().filter_map(|step| match step {
                Step::Reading(it) => {
                    read = leaf(it.key);
                    None
                }
                Step::Asking(it) => Some((
                    it.size,
                    [leaf(it.key), read].map(|it| (paths[it.0 as usize], (process, it))),
                )),
            });
            found.extend(requests.take(MOST_REQUESTS));
        }
        let new =
            found.iter().flat_map(|it| it.1).filter(|(path, _)| !self.names.contains_key(path));
        let (paths, stacks): (Vec<_>, Vec<_>) = new.unzip();
        if !stacks.is_empty() {
            let resolved = Resolved::only(journals, stacks.iter().copied(), &binaries.paths());
            self.names.extend(paths.into_iter().zip(lines::name(&resolved, &stacks)?));
        }
        let request = |(size, both): (_, [(CallPath, _); 2])| {
            let [calls, read] = both.map(|(path, _)| Rc::clone(&self.names[&path]));
            Request { size, calls, read }
        };
        Ok(found.into_iter().map(request).collect())
    }
}

fn fate(Outcome { ending, journals, .. }: &Outcome) -> Fate {
    let Ending::Exited(status) = ending else { return Fate::Hang };
    let dead = journals.iter().filter(|it| is_reached(it) && !it.finished);
    let mut labels =
        dead.flat_map(|journal| journal.keys.iter().map(|it| journal.name(it.key.label)));
    match labels.find_map(|it| it.strip_prefix(SIGNAL)?.parse().ok()).or(status.signal()) {
        Some(SIGABRT) => Fate::Abort,
        Some(signal) if signal != SIGKILL => Fate::Crash,
        _ if status.success() => Fate::Survived,
        _ => Fate::Error,
    }
}
