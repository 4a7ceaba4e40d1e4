//! Journals with their symbols, and the ways from there to judged rows and stacks.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::journal::{Journal, NodeId, UNKNOWN_MODULE};
use retry_coverage::format::row::{Row, Status};
use retry_coverage::symbols::{self, Means, Role, Stack, Symbols};

use super::projects;
use crate::model::{KeyNumber, Run};
use crate::project::{Origin, Placed};
use crate::table::Collector;
use crate::{console, threads};

pub struct Resolved {
    pub journals: Vec<Journal>,
    pub symbols: Symbols,
    /// When the processes ran, unless that was just now.
    ran: Option<SystemTime>,
}

/// As the XDG Base Directory Specification places it.
pub fn cache_folder() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    Some(given.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("retry-coverage"))
}

impl Resolved {
    /// Reads each binary once, however many processes ran it. `spares` are as for [`Symbols::of`].
    pub fn new(mut journals: Vec<Journal>, spares: &[PathBuf], ran: Option<SystemTime>) -> Self {
        let progress = console::progress("resolving symbols", 0);
        let symbols = Symbols::of(
            &journals,
            spares,
            &Means { threads: threads::helpers(), cache: cache_folder() },
            |done, all| {
                progress.set_length(all as u64);
                progress.set_position(done as u64);
            },
        );
        journals.iter_mut().for_each(|journal| symbols::name_tests(journal, &symbols));
        Self { journals, symbols, ran }
    }

    /// Looks up only these stacks, each given with its journal's place.
    pub fn only(
        mut journals: Vec<Journal>,
        stacks: impl Iterator<Item = (usize, NodeId)>,
        spares: &[PathBuf],
    ) -> Self {
        let nodes =
            stacks.flat_map(|(at, leaf)| journals[at].stack(leaf).map(move |(node, _)| (at, node)));
        let needed = foldhash::HashSet::from_iter(nodes);
        for (process, journal) in journals.iter_mut().enumerate() {
            let others = journal
                .nodes
                .iter_mut()
                .enumerate()
                .filter(|(at, _)| !needed.contains(&(process, *at)));
            others.for_each(|(_, node)| node.module = UNKNOWN_MODULE);
        }
        Self::new(journals, spares, None)
    }

    /// Why the sites cannot be trusted, if a program has no names or lost data.
    pub fn problem(&self) -> Option<String> {
        self.journals.iter().find_map(|journal| {
            let defect = journal.program().and_then(|program| {
                let defect = self.symbols.defect(journal, program).filter(|it| it.is_grave())?;
                Some(format!("{} {}", program.path, defect.advice()))
            });
            defect.or_else(|| journal.first_loss())
        })
    }

    /// The high-water mark of a function is found among the stacks of its package.
    fn assign_packages(&mut self) {
        let mut done = BTreeSet::new();
        for journal in self
            .journals
            .iter()
            .filter(|it| done.insert(Vec::from_iter(it.modules.iter().map(|it| &it.path))))
        {
            let root = self.symbols.root(journal).into();
            let build_folders =
                self.symbols.build_folders(journal).into_iter().map(Into::into).collect();
            let all = self
                .symbols
                .of_nodes(journal)
                .into_iter()
                .flatten()
                .filter(|it| it.role == Role::Program);
            let texts = BTreeSet::from_iter(all.map(|it| it.text.as_str()));
            let files =
                BTreeSet::from_iter(texts.into_iter().filter_map(|it| Frame::parse(it).file));
            let packages = projects::with(&Origin { root, build_folders }, &files, |project| {
                let package = |file: &&str| match project.place(file) {
                    Placed::Other(shown) => {
                        Some(((*file).to_owned(), dependency(&shown)?.to_owned()))
                    }
                    _ => None,
                };
                Ok(foldhash::HashMap::from_iter(files.iter().filter_map(package)))
            });
            let packages = packages.unwrap_or_default();
            self.symbols.assign_packages(journal, |file| packages.get(file).cloned());
        }
    }

    pub fn add_rows(&mut self, collector: &mut Collector) -> Result<()> {
        self.assign_packages();
        let (symbols, ran) = (&self.symbols, self.ran);
        // A few at a time, since their text is far larger than the table.
        self.journals.chunks(threads::helpers().min(3) + 1).try_for_each(|journals| {
            let rows = threads::map(journals, |it| symbols::rows(it, symbols, ran));
            rows.iter().flatten().try_for_each(|row| collector.add(row))
        })
    }

    /// A judged run that has only these stacks, all as uncovered ones. Each comes with its journal and a
    /// row that has the rest of its fields. Its `key` is its place among them.
    pub fn run_of<'a>(
        &self,
        stacks: impl Iterator<Item = (&'a Journal, Stack<'a>, Row<'a>)>,
    ) -> Result<Run> {
        let mut collector = Collector::default();
        let mut facts =
            self.journals.iter().flat_map(|it| symbols::fact_rows(it, &self.symbols, self.ran));
        facts.try_for_each(|row| collector.add(&row))?;
        for (place, (journal, stack, row)) in stacks.enumerate() {
            let row = Row {
                status: Ok(Status::Uncovered),
                call_stack: stack.text().into(),
                on_failure: stack.on_failure,
                root: self.symbols.root(journal).into(),
                ..row
            };
            collector.add_with_key(&row, Some(KeyNumber::at(place)))?;
        }
        Ok(super::finish(collector)?.into())
    }
}
