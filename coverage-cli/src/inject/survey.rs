//! What the journals of one run say: whether it is whole, how it ended, and what it left live.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use retry_coverage::Kind;
use retry_coverage::format::injection::{CodeAddress, FIRED};
use retry_coverage::format::journal::{Counted, Journal, Subject};
use retry_coverage::format::row::{Numbers, Row, Status};
use retry_coverage::symbols::Stack;

use super::endings::{Ending, endings};
use crate::analysis::{Analysis, Options};
use crate::console;
use crate::judge::Resolved;
use crate::model::{Class, Run};
use crate::recording::{OpenBinaries, Recording};
use crate::settings::Settings;

/// Site → bytes live at exit.
pub type Leftovers = BTreeMap<(Kind, String), u64>;

pub struct Survey {
    pub journals: Vec<Journal>,
    binaries: Arc<OpenBinaries>,
}

pub struct Named<'a> {
    pub(super) resolved: Resolved,
    pub(super) options: &'a Options,
    pub(super) settings: &'a Settings,
}

/// One key of one process.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub process: usize,
    pub journal: &'a Journal,
    pub counted: &'a Counted,
}

impl Key<'_> {
    pub fn label(&self) -> &str {
        self.journal.name(self.counted.key.label)
    }
}

impl Survey {
    pub fn of(recording: &Recording<'_>) -> Result<Self> {
        Ok(Self {
            journals: recording.folder.journals()?,
            binaries: Arc::clone(&recording.binaries),
        })
    }

    /// The processes in which a failure was injected.
    pub fn fired(&self) -> impl Iterator<Item = &Journal> {
        self.journals.iter().filter(|journal| has_fired(journal))
    }

    pub fn builds(&self) -> BTreeSet<CodeAddress> {
        self.journals
            .iter()
            .filter_map(|journal| Some(CodeAddress::new(&journal.program()?.build_id, 0)))
            .collect()
    }

    pub fn named<'a>(self, options: &'a Options, settings: &'a Settings) -> Named<'a> {
        Named {
            resolved: Resolved::new(self.journals, &self.binaries.paths(), None),
            options,
            settings,
        }
    }
}

impl Named<'_> {
    /// Why the sites cannot be trusted, if a program has no names or lost data.
    pub fn problem(&self) -> Option<String> {
        self.resolved.journals.iter().find_map(|journal| {
            let defect = journal.program().and_then(|program| {
                Some(format!(
                    "{} {}",
                    program.path,
                    self.resolved
                        .symbols
                        .defect(journal, program)
                        .filter(|it| it.is_grave())?
                        .advice()
                ))
            });
            let note =
                journal.notes.iter().find(|note| note.incomplete).map(|note| note.message.clone());
            defect.or(note).or(journal.losses().next().map(str::to_owned))
        })
    }

    /// A run of the keys that `numbers_of` gives numbers for, all as uncovered stacks, so that the
    /// report's own rules find their sites. Each stack's `key` is a place in the list.
    pub(super) fn run(
        &self,
        numbers_of: impl Fn(Key<'_>) -> Option<Numbers>,
    ) -> Result<(Run, Vec<Key<'_>>)> {
        let Resolved { journals, symbols, .. } = &self.resolved;
        let keys = journals.iter().enumerate().flat_map(|(process, journal)| {
            journal.keys.iter().map(move |counted| Key { process, journal, counted })
        });
        let scope = |Key { journal, counted, .. }| match counted.key.subject {
            Subject::Scope(id) | Subject::Covered { scope: id, .. } => {
                Some(symbols.scope(journal, id))
            }
            _ => None,
        };
        let chosen =
            Vec::from_iter(keys.filter_map(|key| Some((key, numbers_of(key)?, scope(key)))));
        let nodes = Vec::from_iter(journals.iter().map(|journal| symbols.of_nodes(journal)));
        let run = self.resolved.run_of(chosen.iter().map(
            |(Key { process, journal, counted }, numbers, scope)| {
                let stack = match counted.key.subject {
                    Subject::Stack(leaf) => Stack::of(journal, &nodes[*process], leaf),
                    _ => Stack::of_frames(scope),
                };
                let (kind, test) = (counted.key.kind, journal.name(counted.test));
                (
                    *journal,
                    stack,
                    Row { kind, test, numbers: *numbers, ..Row::event(Status::Uncovered, "") },
                )
            },
        ))?;
        Ok((run, chosen.into_iter().map(|(key, ..)| key).collect()))
    }

    pub fn leftovers(&self) -> Result<Leftovers> {
        let (run, _) = self.run(|key| {
            let left = key.counted.holdings.filter(|held| held.at_exit > 0)?.at_exit;
            Some(Numbers { peak_bytes: Some(left), ..Numbers::default() })
        })?;
        let analysis =
            console::without_warnings(|| Analysis::new(&run, self.options, self.settings))?;
        Ok(analysis
            .with_tests(Class::Uncovered)
            .map(|site| ((site.kind, site.id.clone()), site.numbers.peak_bytes.unwrap_or(0)))
            .collect())
    }

    /// The panics and exits of each process in which a failure was injected, or else of all.
    pub fn endings(&self, only_fired: bool) -> Result<Vec<Vec<Ending>>> {
        let chosen =
            self.resolved.journals.iter().filter(|journal| !only_fired || has_fired(journal));
        chosen.map(|journal| endings(&self.resolved, journal)).collect()
    }
}

fn has_fired(journal: &Journal) -> bool {
    journal.notes.iter().any(|note| note.message == FIRED)
}
