//! What the journals of one run say: whether it is whole, how it ended, and what it left live.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use retry_coverage::Kind;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::injection::{CodeAddress, FIRED};
use retry_coverage::format::journal::{Counted, Journal, Subject};
use retry_coverage::format::row::{Numbers, OnFailure, Row, Status};
use retry_coverage::symbols::{Ending, Manner, Stack, Symbols, endings, impl_rows, refused_stacks};

use crate::analysis::{Analysis, Options};
use crate::console;
use crate::input::checkout::Checkout;
use crate::input::collector::Collector;
use crate::input::dataset::Dataset;
use crate::input::recording::{Keeper, Recording};
use crate::input::syntax::{Syntax, outermost};
use crate::settings::Settings;

/// Site → bytes live at exit.
pub type Leftovers = BTreeMap<(Kind, String), u64>;

pub struct Survey {
    pub journals: Vec<Journal>,
    keeper: Arc<Keeper>,
}

pub struct Named<'a> {
    pub(super) journals: &'a [Journal],
    pub(super) symbols: Symbols,
    pub(super) options: &'a Options,
    pub(super) settings: &'a Settings,
}

impl Survey {
    pub fn of(recording: &Recording<'_>) -> Result<Self> {
        Ok(Self { journals: recording.read_journals()?, keeper: Arc::clone(&recording.keeper) })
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

    pub fn named<'a>(&'a mut self, options: &'a Options, settings: &'a Settings) -> Named<'a> {
        let symbols = Symbols::of(&self.journals, &self.keeper.paths(), |_, _| ());
        self.journals.iter_mut().for_each(|journal| symbols.name_tests(journal));
        Named { journals: &self.journals, symbols, options, settings }
    }
}

impl Named<'_> {
    /// Why the sites cannot be trusted, if a program has no names or lost data.
    pub fn problem(&self) -> Option<String> {
        self.journals.iter().find_map(|journal| {
            let flaw = journal.program().and_then(|program| {
                Some(format!(
                    "{} {}",
                    program.path,
                    self.symbols.flaw(program).filter(|flaw| flaw.is_grave())?.advice()
                ))
            });
            let note =
                journal.notes.iter().find(|note| note.incomplete).map(|note| note.message.clone());
            flaw.or(note).or(journal.losses().next().map(str::to_owned))
        })
    }

    /// The chosen keys as uncovered rows, so that the report's own rules find their sites.
    /// `describe` gives a row's label and numbers.
    pub(super) fn dataset(
        &self,
        describe: impl Fn(usize, usize, &Counted) -> Option<(String, Numbers)>,
    ) -> Result<Dataset> {
        let mut collector = Collector::default();
        for (process, journal) in self.journals.iter().enumerate() {
            impl_rows(journal, &self.symbols).try_for_each(|row| collector.add(&row))?;
            let nodes = self.symbols.of_nodes(journal);
            for (key, counted) in journal.keys.iter().enumerate() {
                let Some((label, numbers)) = describe(process, key, counted) else { continue };
                let (stack, on_failure, test_frames) = match counted.key.subject {
                    Subject::Stack(leaf) => {
                        let stack = Stack::of(journal, &nodes, leaf);
                        (stack.text(), stack.on_failure, stack.test_frames())
                    }
                    Subject::Scope(id) | Subject::Covered { scope: id, .. } => {
                        let function = &journal.scopes[id.0 as usize - 1].step;
                        (
                            Frame { function, file: Some("scope"), line: None }.to_text(),
                            OnFailure::Unknown,
                            Vec::new(),
                        )
                    }
                    _ => continue,
                };
                let (kind, test) = (counted.key.kind, journal.name(counted.test));
                collector.add(&Row {
                    kind,
                    call_stack: stack.into(),
                    numbers,
                    label: &label,
                    test,
                    on_failure,
                    test_frames,
                    ..Row::event(Status::Uncovered, "")
                })?;
            }
        }
        Ok(collector.finish())
    }

    pub fn leftovers(&self) -> Result<Leftovers> {
        let data = self.dataset(|_, _, counted| {
            let left = counted.holdings.filter(|held| held.at_exit > 0)?.at_exit;
            Some((String::new(), Numbers { peak_bytes: Some(left), ..Numbers::default() }))
        })?;
        let analysis =
            console::without_warnings(|| Analysis::new(&data, self.options, self.settings))?;
        Ok(analysis
            .with_tests(Status::Uncovered)
            .map(|site| ((site.kind, site.id.clone()), site.numbers.peak_bytes.unwrap_or(0)))
            .collect())
    }

    /// The panics and exits of each process in which a failure was injected, or else of all.
    pub fn endings(&self, only_fired: bool) -> impl Iterator<Item = Vec<Ending>> {
        let chosen = self.journals.iter().filter(move |journal| !only_fired || has_fired(journal));
        chosen.map(|journal| {
            let (mut found, refused) =
                (endings(journal, &self.symbols), refused_stacks(journal, &self.symbols));
            for ending in found.iter_mut().filter(|it| it.manner == Manner::ErrorReported) {
                if !refused.is_empty()
                    && refused.iter().all(|stack| had_succeeded(stack, ending) == Some(true))
                {
                    ending.manner = Manner::Fault;
                }
            }
            found
        })
    }
}

/// Whether a test panicked further down than a statement in which a request failed, and which
/// checked its result. The product then said that all was well, and the panic is about something else.
fn had_succeeded(refused: &[String], ending: &Ending) -> Option<bool> {
    let panic = Frame::parse(ending.frames.first()?);
    let call = refused
        .iter()
        .map(|text| Frame::parse(text))
        .find(|it| (it.function, it.file) == (panic.function, panic.file))?;
    let text = Checkout::of(&[call])?.text(call.file?)?;
    let syntax = Syntax::of(call.file?, &text);
    let statement = syntax.statement_at(call.line?)?;
    let words = outermost(statement);
    let is_check = |word: &str| matches!(word, "?" | "unwrap" | "expect");
    // An iterator gives an `Option` of a `Result`, which a test may take apart in two statements.
    let variable =
        words.iter().find(|&&it| it != "let" && it != "mut").filter(|_| words[0] == "let");
    let is_checked_again = syntax.tokens.windows(3).any(|it| {
        Some(&it[0].text) == variable
            && it[1].text == "."
            && is_check(it[2].text)
            && Some(it[2].line) == panic.line
    });
    Some(
        words.iter().any(|it| is_check(it))
            && statement.last()?.line < panic.line?
            && !is_checked_again,
    )
}

fn has_fired(journal: &Journal) -> bool {
    journal.notes.iter().any(|note| note.message == FIRED)
}
